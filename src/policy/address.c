#include "policy/address.h"

#define V4(a, b, c, bits) { { [10] = 0xff, 0xff, a, b, c } }, ADDRESS_V4_PREFIX_BITS + (bits)

static const struct address v4_prefix = { { [10] = 0xff, 0xff } };
static const struct address nat64_prefix = { { 0x00, 0x64, 0xff, 0x9b } };

/* The first row that holds an address decides. The documentation ranges count as public. */
static const struct {
    struct address first;
    unsigned bits;
    const char *restriction;
} ranges[] = {
    { V4(0, 0, 0, 8), "unspecified address" }, /* Linux connects these to loopback */
    { V4(10, 0, 0, 8), "private address" },
    { V4(100, 64, 0, 10), "carrier-grade NAT address" },
    { V4(127, 0, 0, 8), "loopback address" },
    { V4(169, 254, 0, 16), "link-local address" },
    { V4(172, 16, 0, 12), "private address" },
    { V4(192, 0, 0, 24), "reserved address" },
    { V4(192, 168, 0, 16), "private address" },
    { V4(198, 18, 0, 15), "reserved address" },
    { V4(224, 0, 0, 4), "multicast address" },
    { V4(240, 0, 0, 4), "reserved address" },
    { V4(0, 0, 0, 0), NULL },

    { { { 0 } }, 128, "unspecified address" },
    { { { [15] = 1 } }, 128, "loopback address" },
    { { { 0xfc } }, 7, "private address" },
    { { { 0xfe, 0x80 } }, 10, "link-local address" },
    { { { 0xff } }, 8, "multicast address" },
    /* Teredo and 6to4 carry an IPv4 address that a tunnel on this host would deliver to. */
    { { { 0x20, 0x01, 0x00, 0x00 } }, 32, "tunnelled address" },
    { { { 0x20, 0x02 } }, 16, "tunnelled address" },
    { { { 0x20 } }, 3, NULL },
};

struct address address_from_v4(const void *four_bytes)
{
    struct address address = v4_prefix;
    memcpy(address.bytes + ADDRESS_V4_PREFIX_BITS / 8, four_bytes, 4);
    return address;
}

bool address_is_v4(const struct address *address)
{
    return memcmp(address, &v4_prefix, ADDRESS_V4_PREFIX_BITS / 8) == 0;
}

bool address_behind_nat64(const struct address *address, struct address *ret)
{
    if (memcmp(address, &nat64_prefix, ADDRESS_V4_PREFIX_BITS / 8) != 0)
        return false;
    *ret = address_from_v4(address->bytes + ADDRESS_V4_PREFIX_BITS / 8);
    return true;
}

struct address address_masked(const struct address *address, unsigned bits)
{
    struct address masked = { 0 };
    memcpy(masked.bytes, address->bytes, bits / 8);
    if (bits % 8 != 0)
        masked.bytes[bits / 8] = address->bytes[bits / 8] & (uint8_t)(0xff00U >> (bits % 8));
    return masked;
}

bool address_in_range(const struct address *address, const struct address *first, unsigned bits)
{
    struct address masked = address_masked(address, bits);
    return address_is_v4(address) == address_is_v4(first) && memcmp(&masked, first, sizeof masked) == 0;
}

const char *address_restriction(const struct address *address)
{
    struct address target = *address;
    address_behind_nat64(address, &target);
    TABLE_EACH(range, ranges)
        if (address_in_range(&target, &range->first, range->bits))
            return range->restriction;
    return "reserved address";
}
