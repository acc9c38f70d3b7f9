/*
 * With Range, a client could fetch an echoed secret a few bytes at a time. So the origin is asked for a margin on both
 * sides, which is trimmed after masking (RFC 9110 section 14). No I/O.
 */
#pragma once

#include "http/http.h"
#include "http/queue.h"

/* It starts zeroed. */
struct mask_range {
    const char *header; /* that was widened, or null */
    uint64_t margin;
    /* What the client asked for: from `first` to `last`, or with `is_suffix` the last `last` bytes. */
    uint64_t first, last;
    bool is_suffix;

    bool trims;
    uint64_t skip, left; /* of the response's body */
};

/* A request for several ranges, or one that is malformed, becomes a request for everything. */
void mask_range_widen(struct mask_range *range, struct http_head *request, uint64_t margin);
/* Asks for all bytes instead. False if the client asked for no range. */
bool mask_range_widen_fully(const struct mask_range *range, struct http_head *request);
bool mask_range_is_partial(const struct http_head *response);

/* Makes `response` the answer to what the client asked. Returns null, or why that is not safe. */
const char *mask_range_narrow(struct mask_range *range, struct http_head *response);
/* Empties `in`, which has been masked, and adds to `out` what the client asked for. */
void mask_range_trim(struct mask_range *range, struct queue *in, struct queue *out);
