/*
 * How many entries a network log keeps. The supervisor applies it because it does not trust the proxy, and the proxy
 * so that a flood is not encoded and parsed only to be dropped.
 */
#pragma once

#include "base/json.h"
#include "base/slice.h"

enum {
    LOG_RATE_BURST = 5000,
    LOG_RATE_PER_SECOND = 100,
    /* Past it, the first entry for a host and port is still kept, for this many. */
    LOG_RATE_FIRSTS = 4096,
};

/* Refusals and the rest each have an allowance, so that neither can drown the other. It starts zeroed. */
struct log_rate {
    struct log_allowance {
        int64_t paid_until; /* each entry moves this on; it may run a burst ahead of the clock */
        json_t *seen;       /* "PORT HOST" of entries that were kept as the first of their kind */
    } allowed, denied;
};

bool log_rate_admits(struct log_rate *rate, bool allowed, struct slice host, uint16_t port);
void log_rate_free(struct log_rate *rate);
