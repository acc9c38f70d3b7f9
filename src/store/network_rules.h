/* The rules of a stored sandbox. The proxy and the `network` commands both take them from here. */
#pragma once

#include "policy/policy.h"
#include "store/record.h"

static inline json_t *network_rules(const struct sandbox *sandbox, const char *phase)
{
    return policy_rules(sandbox->plan, phase, sandbox->network, sandbox->settings.offline);
}

static inline int network_policy(const struct sandbox *sandbox, const char *phase, struct policy **ret,
                                 struct error *err)
{
    int r = sandbox_check_format(sandbox, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *rules = network_rules(sandbox, phase);
    return policy_compile(rules, ret, err);
}
