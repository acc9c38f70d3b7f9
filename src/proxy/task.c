#include "proxy/task.h"

#include "base/alloc.h"

static TAILQ_HEAD(, task) ready = TAILQ_HEAD_INITIALIZER(ready);

static void unqueue(struct task *task)
{
    if (task->queued)
        TAILQ_REMOVE(&ready, task, entry);
    task->queued = false;
}

static void run_ready(UNUSED uv_prepare_t *prepare)
{
    for (struct task *task; (task = TAILQ_FIRST(&ready));) {
        unqueue(task);
        task->run(task);
    }
}

void tasks_start(void)
{
    static uv_prepare_t before_poll;
    uv_prepare_init(uv_default_loop(), &before_poll);
    uv_prepare_start(&before_poll, run_ready);
}

void task_wake(struct task *task)
{
    if (!task || task->queued)
        return;
    task->queued = true;
    TAILQ_INSERT_TAIL(&ready, task, entry);
}

static void on_timer(uv_timer_t *timer)
{
    struct task *task = timer->data;
    task->timed_out = true;
    task_wake(task);
}

void task_set_timeout(struct task *task, unsigned ms)
{
    if (!task->timer) {
        task->timer = xmalloc(sizeof *task->timer);
        uv_timer_init(uv_default_loop(), task->timer);
        task->timer->data = task;
    }
    task->timed_out = false;
    uv_timer_start(task->timer, on_timer, ms, 0);
}

void task_clear_timeout(struct task *task)
{
    task->timed_out = false;
    if (task->timer)
        uv_timer_stop(task->timer);
}

bool task_has_timeout(const struct task *task)
{
    return task->timed_out || (task->timer && uv_is_active((uv_handle_t *)task->timer));
}

void task_end(struct task *task)
{
    unqueue(task);
    if (task->timer)
        handle_free(take_ptr(&task->timer));
}

static void on_closed(uv_handle_t *handle)
{
    free(handle);
}

void handle_free(void *handle)
{
    uv_close(handle, on_closed);
}
