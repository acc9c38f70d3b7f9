/* Hands files over (isolate/handover.h) while the sandbox runs. A child does the walk, which may take many seconds. */
#pragma once

#include "supervisor/supervisor.h"

/* Someone who waits for a walk that begins after now. */
struct handover_walk_waiter {
    struct handover_walk_waiter *next;
    uint64_t walk;
    void (*done)(struct handover_walk_waiter *waiter, int result, const struct error *err);
    void *data;
};

/* Once the back end runs. */
void handover_walk_begin(struct supervisor *supervisor, time_t started);
/* How often a process has become another user. A command needs no walk if this has not changed while it ran. */
uint64_t handover_walk_user_changes(void);

/* Starts a walk if there has been such a change since the last one began. */
void handover_walk_soon(void);
/* `waiter->done` is called once, perhaps before this returns, unless handover_walk_cancel() comes first. */
void handover_walk_await(struct handover_walk_waiter *waiter);
void handover_walk_cancel(struct handover_walk_waiter *waiter);

/* After the back end has stopped: does the last walk, and waits for it. */
void handover_walk_end(void);
