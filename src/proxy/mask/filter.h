/*
 * Stands between a carrier and the client when a host has been sent secrets, and keeps those out of its response:
 * out of the head, the trailers and the body, however that is split, compressed or framed. No I/O.
 *
 *   the carrier -> received flow -> [unpacking] -> masking -> [trimming to a range] -> the client's flow
 */
#pragma once

#include "credential/masker.h"
#include "proxy/flow.h"

struct mask_filter;

enum mask_outcome {
    MASK_GOES_ON,
    MASK_ENOUGH, /* the client's flow is complete, and the rest of the origin's is not needed */
    MASK_REPEAT, /* cancel the request, which has been changed, empty the received flow and send it again */
    MASK_FAILED, /* see `problem`. The client must get no more */
};

struct mask_result {
    enum mask_outcome outcome;
    const char *problem; /* static */
    bool found;          /* set once for a response, when its first secret has been masked */
    int wait_ms;         /* after which to run it again at the latest, or -1 */
    bool holds_secret;   /* one has been seen in this response, now or earlier */
};

/* Changes `request` so that its response can be searched. The request outlives the filter. */
struct mask_filter *mask_filter_new(const struct masker *masker, struct http_head *request)
    __attribute__((returns_nonnull));
/* Accepts null. */
void mask_filter_free(struct mask_filter *filter);
/* The flow that the carrier fills. */
struct flow *mask_filter_input(struct mask_filter *filter) __attribute__((returns_nonnull));

/* Moves on what it can, as far as `out` has room. */
struct mask_result mask_filter_run(struct mask_filter *filter, const struct masker *masker, struct flow *out);

/* For what does not pass through a filter. They return whether they masked anything. */
bool mask_head(const struct masker *masker, struct http_head *head);
bool mask_text(const struct masker *masker, struct slice writable);
