/* What a sandbox tried to reach, and what its rules say of that. */
#pragma once

#include "store/network_log.h"
#include "store/network_rules.h"

extern const char *const network_phases[2];
/* The Kits' entries in `list`, which is "allow" or "deny". */
const json_t *network_kit_entries(const struct sandbox *sandbox, const char *phase, const char *list);

/* Something that a sandbox tried, or might try. The strings are borrowed. */
struct attempt {
    struct host host;
    uint16_t port;      /* 0 for a DNS query */
    const char *method; /* null unless it is an HTTP request */
    const char *target;
};

/* False for an entry that names no valid host. */
bool attempt_from_entry(const json_t *entry, struct attempt *ret);
/* By the name alone: the addresses behind it are not looked at. */
struct verdict attempt_judge(const struct policy *policy, const struct attempt *attempt);
/* Whether one of this machine's interfaces has it. */
bool attempt_is_own_address(const struct host *address);

/* Gives a running sandbox's proxy the time to report what has just happened. */
void network_await_log(const struct sandbox *sandbox);
