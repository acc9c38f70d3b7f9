/*
 * How the proxy's parts take turns. Nothing calls back into its neighbour: it changes shared state and wakes
 * the neighbour's task. A task runs from the top of the loop, looks at everything it owns, and does what can
 * be done. So no function is re-entered, and an object is freed only by its own task or its owner's.
 */
#pragma once

#include <sys/queue.h>
#include <uv.h>

#include "base/defs.h"

#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

struct task {
    void (*run)(struct task *task);
    bool timed_out;

    bool queued;
    TAILQ_ENTRY(task) entry;
    uv_timer_t *timer;
};

/* Makes the default loop run woken tasks. */
void tasks_start(void);

/* Accepts null. */
void task_wake(struct task *task);
/* Clears `timed_out`, and after `ms` sets it and wakes the task. It replaces an earlier timeout. */
void task_set_timeout(struct task *task, unsigned ms);
void task_clear_timeout(struct task *task);
bool task_has_timeout(const struct task *task);
/* Call before freeing the task's memory. */
void task_end(struct task *task);

/* Closes a libuv handle that is an allocation of its own, or the first member of one, and frees that. */
void handle_free(void *handle);
