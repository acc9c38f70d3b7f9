#include "policy/dns_prefix.h"

/* clang-format off */
static const char *const services[] = {
    "_autodiscover", "_caldav", "_caldavs", "_carddav", "_carddavs", "_ceph-mon", "_couchbase", "_couchbases",
    "_etcd-client", "_etcd-client-ssl", "_etcd-server", "_etcd-server-ssl", "_gc", "_grpc", "_grpclb", "_imap", "_imaps",
    "_kerberos", "_kerberos-adm", "_kerberos-master", "_kpasswd", "_ldap", "_ldaps", "_matrix", "_matrix-fed",
    "_minecraft", "_mongodb", "_mqtt", "_mysql", "_mysqlx", "_nats", "_pop3", "_pop3s", "_postgresql", "_redis",
    "_secure-mqtt", "_sip", "_sips", "_smtp", "_ssh", "_stun", "_stuns", "_submission", "_submissions", "_turn",
    "_turns", "_x-puppet", "_xmpp-client", "_xmpp-server", "_xmpps-client", "_xmpps-server",
};
static const char *const protocols[] = { "._tcp.", "._udp.", "._tls." };
static const char *const others[] = {
    "_25._tcp.", "_443._tcp.", "_acme-challenge.", "_atproto.", "_dmarc.", "_dnsaddr.", "_dnslink.", "_grpc_config.",
    "_kerberos.", "_mta-sts.",
};
/* clang-format on */

static const char *skip_prefix(const char *name)
{
    while (name[0] == '_' && strchr(name, '.'))
        name = strchr(name, '.') + 1;
    return name;
}

struct host dns_prefix_remove(const struct host *name)
{
    struct host base = { 0 };
    const char *rest = skip_prefix(name->name);
    memcpy(base.name, rest, strlen(rest));
    return base;
}

static bool is_protocol(struct slice text)
{
    TABLE_EACH(protocol, protocols)
        if (slice_is(text, *protocol))
            return true;
    return false;
}

bool dns_prefix_is_known(const struct host *name)
{
    struct slice prefix = { name->name, (size_t)(skip_prefix(name->name) - name->name) };
    TABLE_EACH(other, others)
        if (slice_is(prefix, *other))
            return true;
    TABLE_EACH(service, services) {
        struct slice rest = prefix;
        if (slice_take_prefix(&rest, *service) && is_protocol(rest))
            return true;
    }
    return false;
}
