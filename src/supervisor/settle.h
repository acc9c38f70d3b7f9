/* Hands files over (isolate/handover.h) while the sandbox runs. A child does the walk, which may take many seconds. */
#pragma once

#include "supervisor/supervisor.h"

/* Someone who waits for a walk that begins after now. */
struct settle_waiter {
    struct settle_waiter *next;
    uint64_t walk;
    void (*done)(struct settle_waiter *waiter, int result, const struct error *err);
    void *data;
};

/* Once the back end runs. */
void settle_begin(struct supervisor *supervisor, time_t started);
/* How often a process has become another user. A command needs no walk if this has not changed while it ran. */
uint64_t settle_user_changes(void);

/* Starts a walk if there has been such a change since the last one began. */
void settle_soon(void);
/* `waiter->done` is called once, perhaps before this returns, unless settle_cancel() comes first. */
void settle_await(struct settle_waiter *waiter);
void settle_cancel(struct settle_waiter *waiter);

/* After the back end has stopped: does the last walk, and waits for it. */
void settle_end(void);
