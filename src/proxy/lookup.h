/* The real addresses of a name, found as the host would find them: /etc/hosts, then its resolvers. */
#pragma once

#include "policy/host.h"
#include "proxy/task.h"

enum {
    LOOKUP_MAX_ADDRESSES = 8
};

struct addresses {
    struct host hosts[LOOKUP_MAX_ADDRESSES];
    size_t count;
};

struct lookup;

/* Wakes `owner` when it has finished. */
struct lookup *lookup_start(const struct host *host, struct task *owner) __attribute__((returns_nonnull));
/* False while it runs. With no address, `ret_problem` is static text that says why. */
bool lookup_result(const struct lookup *lookup, struct addresses *ret, const char **ret_problem);
/* Accepts null, and a lookup that still runs. */
void lookup_free(struct lookup *lookup);

/* Whether one of the host's interfaces has this address. When that cannot be found out, it says yes. */
bool lookup_is_own(const struct host *address);
