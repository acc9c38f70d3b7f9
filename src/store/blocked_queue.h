/*
 * A sandbox's queue of blocked requests: one file in its folder, which is replaced whole. Its supervisor adds to it, and
 * commands answer. Both hold the lock from loading to storing, and a reader needs none.
 *
 *   {"format": 1, "missed": how many refusals found no room,
 *    "entries": [{"id", "count", "first", "last": seconds since 1970, "dismissed"?, ...}]}
 *
 * An entry goes to the end when it is made or dismissed. sandbox/blocked/need.h has an entry's other keys.
 */
#pragma once

#include "base/json.h"

struct blocked_queue {
    json_t *entries;
    json_int_t missed;
};

void blocked_queue_free(struct blocked_queue *queue);
#define AUTO_BLOCKED_QUEUE CLEANUP(blocked_queue_free)

bool blocked_queue_exists(int dir);
/* Returns a descriptor that holds the lock. Unless `waits`, returns -EAGAIN while another has it. */
int blocked_queue_lock(int dir, bool waits, struct error *err);
/* The file is not synced, so a crash may damage it. It then counts as empty, as a missing one does. */
int blocked_queue_load(int dir, struct blocked_queue *ret, struct error *err);
int blocked_queue_store(int dir, const struct blocked_queue *queue, struct error *err);
