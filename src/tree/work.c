#include "tree/work.h"

#include <sched.h>

#include "base/clock.h"

enum {
    MAX_THREADS = 8,
    ALONE_MS = 2,
};

void work_add(struct work *work, struct task *task)
{
    task->next = NULL;
    pthread_mutex_lock(&work->lock);
    *(work->first ? &work->last->next : &work->first) = task;
    work->last = task;
    pthread_cond_signal(&work->changed);
    pthread_mutex_unlock(&work->lock);
}

/* Returns false once there is nothing more to do. */
static bool do_one_task(struct work *work)
{
    pthread_mutex_lock(&work->lock);
    while (!work->first && work->running > 0 && work->result == 0)
        pthread_cond_wait(&work->changed, &work->lock);
    struct task *task = work->result == 0 ? work->first : NULL;
    if (!task) {
        pthread_cond_broadcast(&work->changed);
        pthread_mutex_unlock(&work->lock);
        return false;
    }
    work->first = task->next;
    work->running++;
    pthread_mutex_unlock(&work->lock);

    int r = work->run(work, task);

    pthread_mutex_lock(&work->lock);
    work->running--;
    if (work->result == 0)
        work->result = r;
    pthread_mutex_unlock(&work->lock);
    return true;
}

static void *do_all_tasks(void *work)
{
    while (do_one_task(work))
        continue;
    return NULL;
}

int work_finish(struct work *work)
{
    for (int64_t deadline = monotonic_ms() + ALONE_MS; !deadline_has_passed(deadline);)
        if (!do_one_task(work))
            return work->result;

    cpu_set_t usable;
    int wanted = sched_getaffinity(0, sizeof usable, &usable) == 0 ? MIN(CPU_COUNT(&usable), MAX_THREADS) : 1;
    pthread_t others[MAX_THREADS];
    int count = 0;
    while (count < wanted - 1 && pthread_create(&others[count], NULL, do_all_tasks, work) == 0)
        count++;
    do_all_tasks(work);
    while (count > 0)
        pthread_join(others[--count], NULL);
    return work->result;
}
