#include "base/log_rate.h"

#include "base/alloc.h"
#include "base/clock.h"

enum {
    MS_PER_ENTRY = 1000 / LOG_RATE_PER_SECOND,
    HOST_BYTES = 256,
};

bool log_rate_admits(struct log_rate *rate, bool allowed, struct slice host, uint16_t port)
{
    struct log_allowance *allowance = allowed ? &rate->allowed : &rate->denied;
    allowance->seen = allowance->seen ?: json_object();
    AUTO_FREE char *key = xasprintf("%u %.*s", port, (int)MIN(host.len, HOST_BYTES), host.data);
    if (!json_object_get(allowance->seen, key) && json_object_size(allowance->seen) < LOG_RATE_FIRSTS) {
        json_object_set_new_nocheck(allowance->seen, key, json_true());
        return true;
    }

    int64_t now = monotonic_ms();
    if (allowance->paid_until - now >= (int64_t)LOG_RATE_BURST * MS_PER_ENTRY)
        return false;
    allowance->paid_until = MAX(allowance->paid_until, now) + MS_PER_ENTRY;
    return true;
}

void log_rate_free(struct log_rate *rate)
{
    json_decref(rate->allowed.seen);
    json_decref(rate->denied.seen);
}
