#include "proxy/dns.h"

#include "base/netplan.h"
#include "policy/dns_prefix.h"
#include "proxy/dns_records.h"

enum {
    FLAG_RESPONSE = 0x8000,
    FLAG_OPCODE = 0x7800,
    FLAG_TRUNCATED = 0x0200,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
    CODE_BITS = 4, /* in the header. The rest of a response code is in the OPT record */
    POINTER_TO_QUESTION = 0xc000 | NS_HFIXEDSZ,
    OPT_BYTES = 1 + NS_RRFIXEDSZ,
    TYPE_SVCB = 64,
    TYPE_HTTPS = 65,
};

static void add_uint(struct buf *out, uint32_t value, unsigned bytes)
{
    while (bytes-- > 0)
        buf_add_char(out, (char)(value >> (8 * bytes)));
}

static bool take_question(struct slice *in, struct dns_query *query, uint32_t *ret_class)
{
    AUTO_BUF struct buf name = { 0 };
    struct slice rest = *in, label;
    bool has_inner_dot = false;
    for (uint32_t len;;) {
        if (!slice_take_uint(&rest, 1, &len) || len > NS_MAXLABEL || !slice_take(&rest, len, &label) ||
            in->len - rest.len > NS_MAXCDNAME)
            return false;
        if (len == 0)
            break;
        has_inner_dot |= memchr(label.data, '.', label.len) != NULL;
        buf_add(&name, label.data, label.len);
        buf_add_char(&name, '.');
    }
    uint32_t type;
    if (!slice_take_uint(&rest, 2, &type) || !slice_take_uint(&rest, 2, ret_class))
        return false;
    query->type = (uint16_t)type;
    query->question_len = in->len - rest.len;
    memcpy(query->question, in->data, query->question_len);
    if (has_inner_dot || !host_parse(buf_slice(&name), &query->host) || query->host.is_address)
        query->host = (struct host){ 0 };
    *in = rest;
    return true;
}

/* Reads the OPT record, if `in` starts with one. Its options are ignored. False for a version that we do not know. */
static bool read_edns(struct slice in, struct dns_query *query)
{
    uint32_t owner, type, size, code, version;
    query->has_edns = slice_take_uint(&in, 1, &owner) && owner == 0 && slice_take_uint(&in, 2, &type) &&
                      type == ns_t_opt && slice_take_uint(&in, 2, &size) && slice_take_uint(&in, 1, &code) &&
                      slice_take_uint(&in, 1, &version);
    if (!query->has_edns)
        return true;
    query->reply_limit = MAX(query->reply_limit, MIN(size, DNS_DATAGRAM_BYTES));
    return version == 0;
}

/* Returns ns_r_noerror if the question can be answered. */
static ns_rcode read_body(struct slice in, struct dns_query *query)
{
    uint32_t questions, others, additional, class;
    if (query->flags & FLAG_OPCODE)
        return ns_r_notimpl;
    if (!slice_take_uint(&in, 2, &questions) || !slice_take_uint(&in, 4, &others) ||
        !slice_take_uint(&in, 2, &additional) || questions != 1 || !take_question(&in, query, &class))
        return ns_r_formerr;
    if (others == 0 && additional > 0 && !read_edns(in, query))
        return ns_r_badvers;
    if (!query->host.name[0] || query->type == ns_t_ptr)
        return ns_r_nxdomain;
    return class == ns_c_in ? ns_r_noerror : ns_r_notimpl;
}

static ns_rcode find_address(struct names *names, const struct dns_query *query, struct dns_records *records)
{
    bool ipv6 = query->type == ns_t_aaaa;
    struct own_addresses own;
    struct host found = { 0 };
    if (names_is_own(names, &query->host, &own)) {
        host_parse(slice_of(ipv6 ? own.v6 : own.v4), &found);
    } else {
        int number = names_number(names, query->host.name);
        if (number < 0)
            return ns_r_servfail;
        found.address = names_address(names, (unsigned)number, ipv6);
    }
    size_t len = ipv6 ? NS_IN6ADDRSZ : NS_INADDRSZ;
    const char *end = (const char *)found.address.bytes + sizeof found.address.bytes;
    dns_add_record(records, query->type, DNS_TTL_SECONDS, (struct slice){ end - len, len });
    return ns_r_noerror;
}

/* Whether the answer is that there is no such record, whatever the rules and the host's resolver would say. */
static bool is_always_empty(const struct names *names, const struct dns_query *query)
{
    /* These carry real addresses, keys that hide the TLS server name, and offers of HTTP/3. */
    if (query->type == ns_t_aaaa || query->type == TYPE_SVCB || query->type == TYPE_HTTPS)
        return true;
    /* apt would connect to the record's target and ask it for the first name, which the proxy refuses. */
    const char *name = query->host.name;
    if (query->type == ns_t_srv && (after_prefix(name, "_http._tcp.") || after_prefix(name, "_https._tcp.")))
        return true;
    struct host base = dns_prefix_remove(&query->host);
    struct own_addresses unused;
    return streq(base.name, NET_GATEWAY_NAME) || names_is_own(names, &base, &unused);
}

int dns_answer(struct names *names, bool with_ipv6, bool over_tcp, struct slice message, struct buf *reply,
               struct dns_query *ret)
{
    uint32_t id, flags;
    if (message.len < NS_HFIXEDSZ || !slice_take_uint(&message, 2, &id) || !slice_take_uint(&message, 2, &flags) ||
        (flags & FLAG_RESPONSE))
        return -EBADMSG;
    *ret = (struct dns_query){ .id = (uint16_t)id,
                               .flags = (uint16_t)flags,
                               .reply_limit = over_tcp ? NS_MAXMSG : NS_PACKETSZ };

    struct dns_records records = { 0 };
    ns_rcode code = read_body(message, ret);
    if (code == ns_r_noerror && (ret->type == ns_t_a || (ret->type == ns_t_aaaa && with_ipv6))) {
        code = find_address(names, ret, &records);
    } else if (code == ns_r_noerror && !is_always_empty(names, ret)) {
        if (dns_records_type_name(ret->type))
            return -EREMOTE;
        code = ns_r_notimpl;
    }
    dns_reply(ret, code, &records, reply);
    buf_free(&records.wire);
    return code == ns_r_servfail ? -ENOSPC : 0;
}

void dns_add_record(struct dns_records *records, uint16_t type, uint32_t ttl, struct slice data)
{
    add_uint(&records->wire, POINTER_TO_QUESTION, 2);
    add_uint(&records->wire, type, 2);
    add_uint(&records->wire, ns_c_in, 2);
    add_uint(&records->wire, ttl, 4);
    add_uint(&records->wire, (uint32_t)data.len, 2);
    buf_add(&records->wire, data.data, data.len);
    records->count++;
}

static void add_opt(struct buf *reply, ns_rcode code)
{
    add_uint(reply, 0, 1); /* the root owns it */
    add_uint(reply, ns_t_opt, 2);
    add_uint(reply, DNS_DATAGRAM_BYTES, 2);
    add_uint(reply, code >> CODE_BITS, 1);
    add_uint(reply, 0, 3); /* version and flags */
    add_uint(reply, 0, 2); /* no options */
}

void dns_reply(const struct dns_query *query, ns_rcode code, const struct dns_records *records, struct buf *reply)
{
    uint32_t flags = FLAG_RESPONSE | FLAG_RECURSION_AVAILABLE | (query->flags & (FLAG_OPCODE | FLAG_RECURSION_DESIRED));
    size_t fixed = NS_HFIXEDSZ + query->question_len + (query->has_edns ? OPT_BYTES : 0);
    if (records && fixed + records->wire.len > query->reply_limit) {
        flags |= FLAG_TRUNCATED;
        records = NULL;
    }
    add_uint(reply, query->id, 2);
    add_uint(reply, flags | (code & ((1U << CODE_BITS) - 1)), 2);
    add_uint(reply, query->question_len > 0, 2);
    add_uint(reply, records ? records->count : 0, 2);
    add_uint(reply, 0, 2);
    add_uint(reply, query->has_edns, 2);
    buf_add(reply, query->question, query->question_len);
    if (records)
        buf_add(reply, records->wire.data, records->wire.len);
    if (query->has_edns)
        add_opt(reply, code);
}
