#include "proxy/names.h"

#include <assert.h>

#include "base/netplan.h"
#include "policy/address.h"
#include "wire/proxy.h"

/* Each range has 16 free bits. */
enum {
    PREFIX_BYTES = sizeof(struct address) - 2
};

struct plan {
    struct address gateway;
    struct address range;
    struct address spare;
};

static struct address address_before_slash(const char *text)
{
    struct host host;
    bool parsed = host_parse((struct slice){ text, strcspn(text, "/") }, &host);
    assert(parsed);
    return host.address;
}

static struct plan make_plan(const char *gateway, const char *range, const char *spare)
{
    return (struct plan){ address_before_slash(gateway), address_before_slash(range), address_before_slash(spare) };
}

static const struct plan *plan_of(bool ipv6)
{
    static struct plan plans[2];
    static bool ready;
    if (!ready) {
        plans[0] = make_plan(NET_GATEWAY_V4, NET_NAMES_V4, NET_SPARE_NAMES_V4);
        plans[1] = make_plan(NET_GATEWAY_V6, NET_NAMES_V6, NET_SPARE_NAMES_V6);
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
    if (streq(name, NET_GATEWAY_NAME))
        return 0;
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

static struct address nth_address(struct address range, unsigned number)
{
    range.bytes[PREFIX_BYTES] = (uint8_t)(number >> 8);
    range.bytes[PREFIX_BYTES + 1] = (uint8_t)number;
    return range;
}

static unsigned number_of(const struct address *address)
{
    return (unsigned)address->bytes[PREFIX_BYTES] << 8 | address->bytes[PREFIX_BYTES + 1];
}

/* The gateway's address is in the sandbox's /etc/hosts, and so cannot give way. */
static bool is_claimed(const struct names *names, const struct address *address)
{
    return number_of(address) > 0 && names->is_claimed && names->is_claimed(address);
}

struct address names_address(const struct names *names, unsigned number, bool ipv6)
{
    struct address address = nth_address(plan_of(ipv6)->range, number);
    return is_claimed(names, &address) ? nth_address(plan_of(ipv6)->spare, number) : address;
}

static bool name_of(const struct names *names, unsigned number, struct host *ret)
{
    if (number > names->list.len)
        return false;
    return host_parse(slice_of(number == 0 ? NET_GATEWAY_NAME : names->list.items[number - 1]), ret);
}

bool names_restore(const struct names *names, struct host *host)
{
    if (!host->is_address)
        return true;
    const struct address *address = &host->address;
    const struct plan *plan = plan_of(!address_is_v4(address));
    if (memcmp(address, &plan->gateway, sizeof *address) == 0)
        return name_of(names, 0, host);
    bool is_usual = memcmp(address, &plan->range, PREFIX_BYTES) == 0 && !is_claimed(names, address);
    bool is_spare = memcmp(address, &plan->spare, PREFIX_BYTES) == 0;
    return !(is_usual || is_spare) || name_of(names, number_of(address), host);
}

static bool is_own_address(const struct host *host)
{
    /* Linux takes the unspecified address for loopback. */
    static const char *const single[] = { "0.0.0.0", "::", "::1", NET_SANDBOX_V4, NET_SANDBOX_V6 };
    TABLE_EACH(known, single)
        if (streq(host->name, *known))
            return true;
    return after_prefix(host->name, "127.") != NULL;
}

bool names_is_own(const struct names *names, const struct host *host, struct own_addresses *ret)
{
    if (host->is_address) {
        bool is_v4 = address_is_v4(&host->address);
        *ret = (struct own_addresses){ is_v4 ? host->name : NULL, is_v4 ? NULL : host->name };
        return is_own_address(host);
    }
    if (host_is_loopback_name(host->name)) {
        *ret = (struct own_addresses){ "127.0.0.1", "::1" };
        return true;
    }
    *ret = (struct own_addresses){ NET_SANDBOX_V4, NET_SANDBOX_V6 };
    return streq(host->name, names->hostname);
}
