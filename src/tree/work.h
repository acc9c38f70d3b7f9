/* Tasks that may add others, done in the order of their coming. Threads join in only if the work takes a while. */
#pragma once

#include <pthread.h>

#include "base/defs.h"

/* The first member of a task. */
struct task {
    struct task *next;
};

struct work {
    /* Returns a negative errno to end the work. */
    int (*run)(struct work *work, struct task *task);
    void *context;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct task *first, *last;
    size_t running;
    int result;
};

#define WORK_INIT(function, data)                                                                                      \
    {                                                                                                                  \
        .run = (function), .context = (data), .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER   \
    }

void work_add(struct work *work, struct task *task);
/* Returns the first failure. */
int work_finish(struct work *work);
