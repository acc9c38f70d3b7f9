/*
 * Work that may take long or never end. Each task is a forked child that sends JSON values back, so the process that
 * draws waits for no lock, disk or supervisor. That process never opens state.db, which must not be shared across a fork.
 */
#pragma once

#include <poll.h>

#include "base/buf.h"
#include "base/json.h"

enum {
    TASK_LIMIT = 64 /* at a time */
};

struct task;

struct task_kind {
    /* Runs in the child. */
    int (*work)(const json_t *argument, struct error *err);
    /* These two run in the parent, and may be null. The first gets each value that `work` gives to task_send(). */
    void (*take)(const struct task *task, json_t *value);
    /* `remarks` has the library's notices and any error, or is null. */
    void (*end)(const struct task *task, const char *remarks);
    bool is_action; /* it changes something, and so goes on if the dashboard ends */
};

struct task {
    const struct task_kind *kind;
    json_t *argument;
    int64_t started_ms;
    /* These two are known at its end. */
    int64_t cpu_ms;
    bool has_failed;

    pid_t pid;
    int channel;
    struct buf unread, remarks;
};

/* Takes ownership of `argument`, which may be null. A failure to start goes to the kind's `end`. */
void task_start(const struct task_kind *kind, json_t *argument);
/* For `work`. It takes ownership of `value`. */
void task_send(json_t *value);

/* The tasks that have not ended, by index. Null past the last. */
const struct task *task_at(size_t index);
/* Fills in one entry for each task, and returns their number. */
size_t tasks_watch(struct pollfd watch[static TASK_LIMIT]);
/* Hands over whatever has arrived, without waiting. */
void tasks_collect(void);
/* Kills all but the actions. Their `end` is not called. */
void tasks_cancel_readers(void);
