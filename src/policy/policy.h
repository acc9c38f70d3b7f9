/*
 * The one matcher for hosts, ports, addresses, methods and paths. The resolver, the proxy and `network check`
 * all ask here, so they cannot disagree. It does no I/O. docs/network.md states the rules.
 *
 * A connection is judged in up to three steps, and each can refuse it:
 *   policy_check_connection()  the name or address that the sandbox asked for
 *   policy_check_address()     each address that the name resolves to, before it is dialled
 *   policy_check_request()     each HTTP request that can be read
 */
#pragma once

#include "base/json.h"
#include "policy/host.h"

enum policy_action {
    POLICY_DENY,
    POLICY_TUNNEL,  /* allowed, for any protocol; no method or path is bounded */
    POLICY_INSPECT, /* allowed, for any protocol; the user wants whatever might be HTTP read */
    POLICY_BOUNDED, /* every request must be judged, and what is not HTTP must be refused */
};

enum policy_reason {
    POLICY_GRANTED,
    POLICY_UNLISTED,      /* no rule allows the host on this port */
    POLICY_OUT_OF_BOUNDS, /* no rule of a bounded host admits the request */
    POLICY_KIT_DENIED,
    POLICY_USER_BLOCKED,
    POLICY_CLOSED,        /* a Kit allows it, but the user chose --policy deny */
    POLICY_PRIVATE,       /* not a public address */
    POLICY_HOST_LOOPBACK, /* a port of the host's loopback that no rule opens */
    POLICY_AMBIGUOUS,     /* the path can be read in too many ways */
    POLICY_OFFLINE,
};

/* Its strings are printable ASCII, apart from the Kit's name, and live as long as the policy. */
struct verdict {
    enum policy_action action;
    enum policy_reason reason;
    const char *rule;   /* never null: the deciding rule, or why there is none. For the log and the 403 */
    const char *kit;    /* the Kit that stated the rule, or null */
    bool bypass;        /* --bypass-host: never terminate TLS, not even for a credential. Only with TUNNEL */
    bool by_requests;   /* only the user's rules for single requests open the host, so --allow-host would open more */
    bool host_loopback; /* dial this port on the host's 127.0.0.1 or ::1, with no lookup and no address check
                         */
};

/* Whether it is a refusal that no allow overrules. */
static inline bool verdict_is_final(const struct verdict *verdict)
{
    return verdict->reason == POLICY_KIT_DENIED || verdict->reason == POLICY_USER_BLOCKED ||
           verdict->reason == POLICY_AMBIGUOUS || verdict->reason == POLICY_OFFLINE;
}

struct policy;

/*
 * The rules of one phase, as policy_compile() takes them and as they travel to the proxy:
 *   {allow, deny: as in the plan's `network`, offline: bool,
 *    user: {policy: "kit"|"deny"|"allow", inspect: bool,
 *           allow-host, block-host, allow-cidr, block-cidr, bypass-host: [pattern],
 *           allow-request: [as in policy/request_rule.h]}}
 * Every key is optional, so {} refuses everything.
 */
json_t *policy_rules(const json_t *plan, const char *phase, const json_t *user, bool offline);
int policy_compile(const json_t *rules, struct policy **ret, struct error *err);
/* Accepts a pointer to null. */
void policy_free(struct policy **policy);
#define AUTO_POLICY CLEANUP(policy_free)

/* At DNS time: POLICY_DENY when the host is denied on every port, or allowed on none. */
struct verdict policy_check_name(const struct policy *policy, const struct host *host);

/* Whether one of the user's own --allow-host rules covers it, whatever else does. */
bool policy_user_allows(const struct policy *policy, const struct host *host, uint16_t port);
/* Whether the host is open only to requests that a bounded allow admits. */
bool policy_needs_admission(const struct policy *policy, const struct host *host, uint16_t port);
/* Whether it would be so once the user has allowed the host. */
bool policy_is_bounded_by_kits(const struct policy *policy, const struct host *host, uint16_t port);
/* Whether an allow names this address, or a range around it that is no wider than /8 (/16 for IPv6). */
bool policy_claims_address(const struct policy *policy, const struct address *address);

/* NET_GATEWAY_NAME, the gateway's addresses and "localhost" all mean the host's loopback. */
bool policy_is_host_loopback(const struct host *host);

/* `host` is a name or a bare address. An address that passes still goes through policy_check_address(). */
struct verdict policy_check_connection(const struct policy *policy, const struct host *host, uint16_t port);

/*
 * For an address that an allowed host led to: POLICY_DENY or POLICY_TUNNEL, which says only that the address
 * is no obstacle. `is_own` says that it belongs to one of the host's interfaces.
 */
struct verdict policy_check_address(const struct policy *policy, const struct host *address, uint16_t port,
                                    bool is_own);

/*
 * Includes the connection's check, so it may be called for any request on any connection, also after the
 * rules have changed. `target` is the path and query as the client sent them. POLICY_DENY, or else the
 * connection's action with the rule that admits the request.
 */
struct verdict policy_check_request(const struct policy *policy, const struct host *host, uint16_t port,
                                    struct slice method, struct slice target);

/* What a host pattern in a Kit's allow list opens. */
enum kit_allow_effect {
    KIT_ALLOW_PUBLIC,
    KIT_ALLOW_HOST_PORT, /* localhost:PORT and its like: that one port of the host's loopback */
    KIT_ALLOW_LOOPBACK,  /* nothing: a loopback address, or such a name without a port */
    KIT_ALLOW_PRIVATE,   /* nothing, until the user opens the address */
};
enum kit_allow_effect policy_kit_allow_effect(const char *text);

/* Null when well formed; otherwise what is wrong, as static text that can follow "PATTERN: ". */
const char *policy_host_pattern_problem(const char *pattern);
const char *policy_path_glob_problem(const char *glob);
