/* What kind of address this is. */
#pragma once

#include "policy/host.h"

enum {
    ADDRESS_V4_PREFIX_BITS = 96,
};

struct address address_from_v4(const void *four_bytes);
bool address_is_v4(const struct address *address);
/* The IPv4 address that a NAT64 gateway would send this to (RFC 6052). */
bool address_behind_nat64(const struct address *address, struct address *ret);

/* With all but the first `bits` bits cleared. */
struct address address_masked(const struct address *address, unsigned bits);
/* A range of one family holds no address of the other, although ::/0 spans the form that IPv4 has here. */
bool address_in_range(const struct address *address, const struct address *first, unsigned bits);

/* Null for a public address; otherwise why it is not one, such as "loopback address". */
const char *address_restriction(const struct address *address);
