#include "sandbox/network/attempt.h"

#include <ifaddrs.h>
#include <poll.h>

#include "control/control.h"
#include "wire/proxy.h"

const char *const network_phases[2] = { "runtime", "install" };

const json_t *network_kit_entries(const struct sandbox *sandbox, const char *phase, const char *list)
{
    return json_object_get(json_object_get(json_object_get(sandbox->plan, "network"), phase), list);
}

bool attempt_from_entry(const json_t *entry, struct attempt *ret)
{
    *ret = (struct attempt){
        .port = (uint16_t)json_get_int(entry, "port"),
        .method = json_get_str(entry, "path") ? json_get_str(entry, "method") : NULL,
        .target = json_get_text(entry, "path"),
    };
    return host_parse(slice_of(json_get_text(entry, "host")), &ret->host);
}

struct verdict attempt_judge(const struct policy *policy, const struct attempt *attempt)
{
    if (attempt->port == 0)
        return policy_check_name(policy, &attempt->host);
    if (!attempt->method)
        return policy_check_connection(policy, &attempt->host, attempt->port);
    return policy_check_request(policy, &attempt->host, attempt->port, slice_of(attempt->method),
                                slice_of(attempt->target));
}

bool attempt_is_own_address(const struct host *address)
{
    struct ifaddrs *list = NULL;
    if (getifaddrs(&list) < 0)
        return false;
    bool found = false;
    struct host own;
    for (const struct ifaddrs *at = list; at && !found; at = at->ifa_next)
        found = at->ifa_addr && host_from_sockaddr(at->ifa_addr, &own) && host_equal(&own, address);
    freeifaddrs(list);
    return found;
}

void network_await_log(const struct sandbox *sandbox)
{
    if (control_is_running(sandbox))
        poll(NULL, 0, 2 * PROXY_LOG_DELAY_MS);
}
