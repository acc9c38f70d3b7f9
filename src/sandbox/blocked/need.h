/*
 * What a refused sandbox needs, and the one rule that gives it. The sandbox chose every word of a need, and the proxy
 * that reported it may be hostile too. So a need is checked whenever it is read, and its rule is made from the very
 * fields that the user is shown. No I/O.
 *
 * As JSON: {"kind", "host", "port", "phase", "method"?, "path"?, "address"?}
 */
#pragma once

#include "policy/request_rule.h"
#include "sandbox/network/edit.h"
#include "store/network_rules.h"

enum need_kind {
    NEED_REQUEST, /* one method and path */
    NEED_HOST,    /* any traffic to a host's port */
    NEED_RECORDS, /* the DNS records of a name. The port is 0 */
    NEED_ADDRESS, /* an allowed host is at an address that is not public */
    NEED_NAME,    /* an allowed name belongs to a private network, so the user's own rule must name it */
    NEED_BYPASS,  /* an allowed host is sent something other than HTTP on a port of the web */
};

struct need {
    enum need_kind kind;
    bool installing; /* it arose under the install phase's rules */
    struct host host;
    uint16_t port;
    struct request_rule request; /* of NEED_REQUEST */
    struct host address;         /* of NEED_ADDRESS */
};

/* A sandbox's rules, for each value of `installing`. Each is compiled when it is first wanted. */
struct need_judge {
    const struct sandbox *sandbox;
    bool (*is_own_address)(const struct host *address); /* may be null */
    struct policy *present[2];
    struct policy *widest[2]; /* as under --policy allow, which leaves only what no allow overrules */
};

void need_judge_free(struct need_judge *judge);
#define AUTO_NEED_JUDGE CLEANUP(need_judge_free)

/* From a "log" event of wire/proxy.h. False unless it is a refusal that some rule of the user's would lift. */
bool need_from_event(struct need_judge *judge, const json_t *event, bool installing, struct need *ret);
bool need_decode(const json_t *entry, struct need *ret);
json_t *need_encode(const struct need *need);

/* Whether the rules let it through now. */
bool need_is_met(struct need_judge *judge, const struct need *need);
/* Whether its rule would let it through. A deny or a block may stand in the way. */
bool need_can_be_met(struct need_judge *judge, const struct need *need);
/* The same host and port, for any traffic. */
struct need need_whole_host(const struct need *need);

/* "GET a.test:443/x", "a.test:443" or "DNS records of a.test" */
char *need_text(const struct need *need) __attribute__((returns_nonnull));
/* The option of `network proxy` that meets it, without its dashes, and that option's value. */
const char *need_option(const struct need *need) __attribute__((returns_nonnull));
char *need_rule(const struct need *need) __attribute__((returns_nonnull));
void need_add_to_edit(const struct need *need, struct network_edit *edit);
