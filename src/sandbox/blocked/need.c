#include "sandbox/blocked/need.h"

#include <netinet/in.h>

#include "base/alloc.h"
#include "policy/address.h"
#include "policy/dns_prefix.h"
#include "wire/proxy.h"

enum {
    DNS_PORT = 53,
};

/* These are stored. */
static const char *const kind_names[] = {
    [NEED_REQUEST] = "request", [NEED_HOST] = "host", [NEED_RECORDS] = "records",
    [NEED_ADDRESS] = "address", [NEED_NAME] = "name", [NEED_BYPASS] = "bypass",
};

void need_judge_free(struct need_judge *judge)
{
    TABLE_EACH(policy, judge->present)
        policy_free(policy);
    TABLE_EACH(policy, judge->widest)
        policy_free(policy);
}

/* Null if the rules cannot be read. The sandbox does not start then, and says why. */
static const struct policy *policy_for(struct need_judge *judge, const struct need *need, bool widest)
{
    struct policy **slot = &(widest ? judge->widest : judge->present)[need->installing];
    if (*slot)
        return *slot;
    AUTO_JSON json_t *rules = network_rules(judge->sandbox, need->installing ? "install" : "runtime");
    if (widest)
        json_object_set_new(json_object_get(rules, "user"), "policy", json_string("allow"));
    AUTO_ERROR struct error ignored = { 0 };
    policy_compile(rules, slot, &ignored);
    return *slot;
}

static struct verdict judge_records(const struct policy *policy, const struct host *name)
{
    struct host base = dns_prefix_remove(name);
    struct verdict of_name = policy_check_name(policy, name), of_base = policy_check_name(policy, &base);
    if (verdict_is_final(&of_name))
        return of_name;
    bool base_decides = verdict_is_final(&of_base) || (of_name.action == POLICY_DENY && dns_prefix_is_known(name));
    return base_decides ? of_base : of_name;
}

static struct verdict judge_need(const struct policy *policy, const struct need *need)
{
    if (need->kind == NEED_RECORDS)
        return judge_records(policy, &need->host);
    if (need->kind == NEED_REQUEST)
        return policy_check_request(policy, &need->host, need->port, slice_of(need->request.method),
                                    slice_of(need->request.path));
    struct verdict verdict = policy_check_connection(policy, &need->host, need->port);
    /* It was refused once, so if it is public it is the host's own. */
    if (need->kind == NEED_ADDRESS && verdict.action != POLICY_DENY)
        return policy_check_address(policy, &need->address, need->port, true);
    return verdict;
}

bool need_is_met(struct need_judge *judge, const struct need *need)
{
    const struct policy *policy = policy_for(judge, need, false);
    if (!policy)
        return false;
    struct verdict verdict = judge_need(policy, need);
    if (verdict.action == POLICY_DENY)
        return false;
    if (need->kind == NEED_NAME)
        return policy_user_allows(policy, &need->host, need->port);
    if (need->kind == NEED_BYPASS)
        return verdict.bypass;
    if (need->kind == NEED_HOST)
        return !verdict.by_requests && !policy_needs_admission(policy, &need->host, need->port);
    return true;
}

bool need_can_be_met(struct need_judge *judge, const struct need *need)
{
    const struct policy *policy = policy_for(judge, need, true);
    if (!policy)
        return false;
    struct verdict verdict = judge_need(policy, need);
    if (verdict_is_final(&verdict))
        return false;
    if (need->kind == NEED_BYPASS)
        return verdict.action != POLICY_BOUNDED;
    return need->kind != NEED_HOST || !policy_is_bounded_by_kits(policy, &need->host, need->port);
}

struct need need_whole_host(const struct need *need)
{
    return (struct need){ .kind = NEED_HOST, .installing = need->installing, .host = need->host, .port = need->port };
}

static bool read_place(const char *host, const json_t *source, struct need *need)
{
    json_int_t port = json_get_int(source, "port");
    need->port = (uint16_t)port;
    return port >= 0 && port <= UINT16_MAX && host_parse(slice_of(host), &need->host);
}

static bool read_request(const char *method, const json_t *source, struct need *need)
{
    const char *path = json_get_text(source, "path");
    return !request_rule_make(slice_of(method), &need->host, need->port, path, &need->request);
}

/* A rule opens an address behind NAT64 only in its IPv4 form. */
static bool read_address(const char *text, struct need *need)
{
    if (!host_parse(slice_of(text), &need->address) || !need->address.is_address)
        return false;
    struct address behind;
    struct sockaddr_in v4 = { .sin_family = AF_INET };
    if (!address_behind_nat64(&need->address.address, &behind))
        return true;
    memcpy(&v4.sin_addr, behind.bytes + ADDRESS_V4_PREFIX_BITS / 8, sizeof v4.sin_addr);
    return host_from_sockaddr((struct sockaddr *)&v4, &need->address);
}

static bool is_closed_address(const struct need_judge *judge, const struct host *host)
{
    if (!host->is_address || policy_is_host_loopback(host))
        return false;
    return address_restriction(&host->address) || (judge->is_own_address && judge->is_own_address(host));
}

/* For something that no rule allows: the one request where that is enough, and otherwise the host's port. */
static void choose_rule(struct need_judge *judge, const json_t *event, struct need *need)
{
    need->kind = need->port == 0 ? NEED_RECORDS : NEED_HOST;
    /* A rule for one request does not open an address that is this machine's, or not public. */
    bool is_private = is_closed_address(judge, &need->host);
    /* A name that is given to a bare address needs a tunnel, which such a rule does not grant either. */
    bool is_named_within = json_get_str(event, "judgedHost") != NULL;
    if ((is_private || is_named_within) && need_can_be_met(judge, need))
        return;
    if (read_request(json_get_str(event, "judgedMethod") ?: json_get_text(event, "method"), event, need))
        need->kind = NEED_REQUEST;
}

static bool read_event(struct need_judge *judge, const json_t *event, struct need *need)
{
    const char *wants = json_get_str(event, "wants");
    const char *host = json_get_text(event, "host");
    const char *judged = json_get_str(event, "judgedHost") ?: host;
    if (!read_place(streq(wants, PROXY_WANTS_ADDRESS) ? host : judged, event, need))
        return false;
    if (streq(wants, PROXY_WANTS_RULE))
        choose_rule(judge, event, need);
    else if (streq(wants, PROXY_WANTS_HOST))
        need->kind = NEED_HOST;
    else if (streq(wants, PROXY_WANTS_NAME))
        need->kind = NEED_NAME;
    else if (streq(wants, PROXY_WANTS_BYPASS))
        need->kind = NEED_BYPASS;
    else if (streq(wants, PROXY_WANTS_ADDRESS) && read_address(judged, need))
        need->kind = NEED_ADDRESS;
    else
        return false;
    return true;
}

static bool is_sound(const struct need *need)
{
    if (need->kind == NEED_RECORDS)
        return need->port == 0 && !need->host.is_address && !policy_is_host_loopback(&need->host);
    return need->port != 0;
}

bool need_from_event(struct need_judge *judge, const json_t *event, bool installing, struct need *ret)
{
    *ret = (struct need){ .installing = installing };
    return read_event(judge, event, ret) && is_sound(ret) && !need_is_met(judge, ret) && need_can_be_met(judge, ret);
}

bool need_decode(const json_t *entry, struct need *ret)
{
    *ret = (struct need){ .installing = streq(json_get_str(entry, "phase"), "install") };
    const char *const *kind = kind_names;
    while (!streq(*kind, json_get_str(entry, "kind")))
        if (++kind == kind_names + ARRAY_LEN(kind_names))
            return false;
    ret->kind = (enum need_kind)(kind - kind_names);
    if (!read_place(json_get_text(entry, "host"), entry, ret) || !is_sound(ret))
        return false;
    if (ret->kind == NEED_ADDRESS)
        return read_address(json_get_text(entry, "address"), ret);
    return ret->kind != NEED_REQUEST || read_request(json_get_text(entry, "method"), entry, ret);
}

json_t *need_encode(const struct need *need)
{
    bool is_request = need->kind == NEED_REQUEST;
    return json_pack("{s:s, s:s, s:i, s:s, s:s*, s:s*, s:s*}", "kind", kind_names[need->kind], "host", need->host.name,
                     "port", need->port, "phase", need->installing ? "install" : "runtime", "method",
                     is_request ? need->request.method : NULL, "path", is_request ? need->request.path : NULL,
                     "address", need->kind == NEED_ADDRESS ? need->address.name : NULL);
}

char *need_text(const struct need *need)
{
    AUTO_FREE char *where = host_with_port(need->host.name, need->port);
    if (need->kind == NEED_REQUEST)
        return xasprintf("%s %s%s", need->request.method, where, need->request.path);
    if (need->kind == NEED_ADDRESS && !need->host.is_address)
        return xasprintf("%s at %s", where, need->address.name);
    if (need->kind == NEED_BYPASS)
        return xasprintf("%s, unread", where);
    return need->kind == NEED_RECORDS ? xasprintf("DNS records of %s", where) : take_ptr(&where);
}

const char *need_option(const struct need *need)
{
    if (need->kind == NEED_REQUEST)
        return REQUEST_RULE_KEY;
    return need->kind == NEED_BYPASS ? "bypass-host" : "allow-host";
}

char *need_rule(const struct need *need)
{
    if (need->kind == NEED_REQUEST)
        return request_rule_text(&need->request);
    if (need->kind == NEED_ADDRESS)
        return host_with_port(need->address.name, need->port);
    const char *name = policy_is_host_loopback(&need->host) ? "localhost" : need->host.name;
    return host_with_port(name, need->port ?: DNS_PORT);
}

void need_add_to_edit(const struct need *need, struct network_edit *edit)
{
    struct strv *list = need->kind == NEED_BYPASS ? &edit->bypass_hosts : &edit->allow_hosts;
    strv_add_owned(need->kind == NEED_REQUEST ? &edit->allow_requests : list, need_rule(need));
}
