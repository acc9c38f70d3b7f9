/* The queues of blocked requests, as a command finds them. */
#pragma once

#include "store/blocked_queue.h"
#include "store/record.h"

typedef LIST_TYPE(struct sandbox) sandboxes;
void sandboxes_free(sandboxes *list);

/* Appends the sandboxes that have a queue, in the order of their names. One whose record is damaged is left out. */
int stored_queue_owners(sandboxes *list, struct error *err);
/* Without what its rules have settled meanwhile. */
int stored_queue_read(const struct sandbox *sandbox, struct blocked_queue *ret, struct error *err);

/* Returns a descriptor for the sandbox's folder. It is not made again for a sandbox that is being removed. */
int stored_queue_open_dir(const struct sandbox *sandbox, struct error *err);
