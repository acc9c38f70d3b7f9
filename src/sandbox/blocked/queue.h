/*
 * How refusals join a sandbox's queue and leave it. An entry's need never changes, and a waiting entry is never pushed
 * out, so an id means what the user saw until it is answered.
 */
#pragma once

#include "sandbox/blocked/need.h"
#include "store/blocked_queue.h"

enum {
    QUEUE_MAX_WAITING = 100,
    QUEUE_MAX_DISMISSED = 200,   /* past it, the earliest dismissal is forgotten */
    QUEUE_REQUESTS_TO_FOLD = 4,  /* a host's further requests share one entry for all of it */
    QUEUE_REQUESTS_BOUNDED = 20, /* the most that wait for a host which cannot be allowed whole */
};

/* Counts `count` refusals. Tells whether the queue has changed. `new_ids` gets the id of an entry that is made. */
bool queue_add(struct blocked_queue *queue, struct need_judge *judge, const struct need *need, json_int_t count,
               struct strv *new_ids);
/* Drops what the rules now allow, and what no rule could allow any more. Tells whether there was any. */
bool queue_prune(struct blocked_queue *queue, struct need_judge *judge);
/* The same for the stored queue, after a change of rules. A failure is not told, since each reader prunes too. */
void queue_prune_stored(const struct sandbox *sandbox);

/* Null if there is none. */
json_t *queue_find(const struct blocked_queue *queue, const char *id);
/* Not dismissed, and not a lookup for which the entry of a connection to that name stands. */
bool queue_awaits_answer(const struct blocked_queue *queue, const json_t *entry);
/* With `whole_host`, also the other requests to that host and port, present and future. */
void queue_dismiss(struct blocked_queue *queue, json_t *entry, bool whole_host);
