/* A few netlink requests of our own making, sent at once. */
#pragma once

#include <libmnl/libmnl.h>

#include "base/defs.h"

struct netlink_batch {
    _Alignas(struct nlmsghdr) char bytes[16384];
    size_t used;           /* by the messages before `last` */
    struct nlmsghdr *last; /* which its maker may still add attributes to */
    unsigned acknowledged; /* how many messages get an answer */
};

/* Starts a request that asks for an answer, with `header` as its fixed part. */
struct nlmsghdr *netlink_add(struct netlink_batch *batch, uint16_t type, uint16_t flags, const void *header,
                             size_t size);
/* Room for a message that the caller builds, and that gets no answer. */
char *netlink_reserve(struct netlink_batch *batch);
/* Returns the first error that the kernel reports. */
int netlink_send(struct netlink_batch *batch, int sock);
