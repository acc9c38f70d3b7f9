/* Bounded decompression of gzip, zlib and bare deflate, which are told apart by their first byte. No I/O. */
#pragma once

#include "http/queue.h"

enum {
    INFLATER_LIMIT = 256, /* at one time */
    /* One may give INFLATER_FREE_BYTES, and INFLATER_RATIO more for each byte that it took. */
    INFLATER_FREE_BYTES = 256 << 20,
    INFLATER_RATIO = 100,
};

struct inflater;

/* Null when there are INFLATER_LIMIT already. */
struct inflater *inflater_new(void);
/* Accepts null. */
void inflater_free(struct inflater *inflater);
/* Makes it ready for another stream. What it has given so far still counts towards its bound. */
void inflater_restart(struct inflater *inflater);

/*
 * Advances `in`, and adds at most `room` bytes to `out`. If it added that many, there may be more without more input.
 * Returns null, or what is wrong with the stream.
 */
const char *inflater_run(struct inflater *inflater, struct slice *in, size_t room, struct queue *out);
/* Whether the input may end here. */
bool inflater_is_whole(const struct inflater *inflater);

/* Whether it reads the content coding of this name. */
bool inflater_reads(struct slice coding);
