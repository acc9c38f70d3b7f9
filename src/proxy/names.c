#include "proxy/names.h"

#include <assert.h>

#include "base/netplan.h"
#include "proxy/protocol.h"

/* Both ranges have 16 free bits. The first address of a range is left unused. */
enum {
    PREFIX_BYTES = sizeof(struct address) - 2
};

struct plan {
    struct address gateway;
    struct address range;
};

static struct address address_before_slash(const char *text)
{
    struct host host;
    bool parsed = host_parse((struct slice){ text, strcspn(text, "/") }, &host);
    assert(parsed);
    return host.address;
}

static const struct plan *plan_of(bool ipv6)
{
    static struct plan plans[2];
    static bool ready;
    if (!ready) {
        plans[0] = (struct plan){ address_before_slash(NET_GATEWAY_V4), address_before_slash(NET_NAMES_V4) };
        plans[1] = (struct plan){ address_before_slash(NET_GATEWAY_V6), address_before_slash(NET_NAMES_V6) };
        ready = true;
    }
    return &plans[ipv6];
}

void names_free(struct names *names)
{
    strv_free(&names->list);
    json_decref(take_ptr(&names->numbers));
}

int names_number(struct names *names, const char *name)
{
    json_t *known = json_object_get(names->numbers, name);
    if (known)
        return (int)json_integer_value(known);
    if (names->list.len == PROXY_MAX_NAMES)
        return -ENOSPC;
    if (!names->numbers)
        names->numbers = json_object();
    strv_add(&names->list, name);
    json_object_set_new(names->numbers, name, json_integer((json_int_t)names->list.len));
    return (int)names->list.len;
}

struct address names_address(unsigned number, bool ipv6)
{
    struct address address = plan_of(ipv6)->range;
    address.bytes[PREFIX_BYTES] = (uint8_t)(number >> 8);
    address.bytes[PREFIX_BYTES + 1] = (uint8_t)number;
    return address;
}

struct address names_gateway(bool ipv6)
{
    return plan_of(ipv6)->gateway;
}

bool names_restore(const struct names *names, struct host *host)
{
    for (int ipv6 = 0; host->is_address && ipv6 <= 1; ipv6++) {
        const struct plan *plan = plan_of(ipv6);
        const uint8_t *bytes = host->address.bytes;
        if (memcmp(bytes, plan->gateway.bytes, sizeof plan->gateway.bytes) == 0)
            return host_parse(slice_of(NET_GATEWAY_NAME), host);
        if (memcmp(bytes, plan->range.bytes, PREFIX_BYTES) == 0) {
            size_t number = (size_t)bytes[PREFIX_BYTES] << 8 | bytes[PREFIX_BYTES + 1];
            return number > 0 && number <= names->list.len && host_parse(slice_of(names->list.items[number - 1]), host);
        }
    }
    return true;
}
