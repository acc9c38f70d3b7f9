#include "policy/remedy.h"

#include <netinet/in.h>

#include "base/alloc.h"
#include "policy/address.h"

char *remedy_for_host(const char *option, const struct host *host, uint16_t port)
{
    AUTO_FREE char *text = host_with_port(host->name, port);
    return xasprintf(text[0] == '[' ? "%s '%s'" : "%s %s", option, text);
}

/* A range opens an address behind NAT64 only in its IPv4 form. */
static char *remedy_for_address(const struct host *host)
{
    struct host_pattern range = { .kind = PATTERN_RANGE, .host = *host, .bits = ADDRESS_BITS };
    struct sockaddr_in v4 = { .sin_family = AF_INET };
    if (address_behind_nat64(&host->address, &range.host.address)) {
        memcpy(&v4.sin_addr, range.host.address.bytes + ADDRESS_V4_PREFIX_BITS / 8, sizeof v4.sin_addr);
        host_from_sockaddr((struct sockaddr *)&v4, &range.host);
    }
    return xasprintf(REMEDY_ALLOW_CIDR " %s/%d", range.host.name, address_is_v4(&range.host.address) ? 32 : 128);
}

char *remedy_for_verdict(const struct verdict *verdict, const struct host *host, uint16_t port)
{
    switch (verdict->by_requests && verdict->reason == POLICY_OUT_OF_BOUNDS ? POLICY_UNLISTED : verdict->reason) {
    case POLICY_UNLISTED:
    case POLICY_CLOSED:
        if (!policy_is_host_loopback(host))
            return remedy_for_host(REMEDY_ALLOW_HOST, host, port);
        __attribute__((fallthrough));
    case POLICY_HOST_LOOPBACK:
        return port == 0 ? NULL : xasprintf(REMEDY_ALLOW_HOST " localhost:%u", port);
    case POLICY_PRIVATE:
        return remedy_for_address(host);
    case POLICY_OUT_OF_BOUNDS:
        return xstrdup(REMEDY_KIT);
    default:
        return NULL;
    }
}

char *remedy_describe_undoing(enum policy_reason reason, const char *rule, const char *sandbox)
{
    const char *pattern = strrchr(rule, ' ');
    if (reason == POLICY_USER_BLOCKED && pattern)
        return xasprintf("`kitbox network proxy %s --remove '%s'` takes the block back", sandbox, pattern + 1);
    if (reason == POLICY_KIT_DENIED)
        return xasprintf("change that Kit, or drop it with `kitbox recreate %s --without REF`", sandbox);
    return reason == POLICY_OFFLINE ? xstrdup("make a sandbox without --offline") : NULL;
}

bool remedy_is_well_formed(const char *remedy)
{
    static const char *const options[] = { REMEDY_ALLOW_HOST " ", REMEDY_ALLOW_CIDR " ", REMEDY_BYPASS_HOST " " };
    TABLE_EACH(option, options) {
        const char *value = after_prefix(remedy, *option);
        if (!value)
            continue;
        size_t len = strlen(value);
        bool is_quoted = len > 2 && value[0] == '\'' && value[len - 1] == '\'';
        AUTO_FREE char *text = is_quoted ? xstrndup(value + 1, len - 2) : xstrdup(value);
        struct host_pattern pattern;
        return !strchr(text, '*') && !host_pattern_parse(text, &pattern);
    }
    return streq(remedy, REMEDY_KIT);
}
