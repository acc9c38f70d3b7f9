#include "supervisor/service_watch.h"

#include "base/alloc.h"

struct watch {
    union {
        uv_handle_t handle;
        uv_poll_t poll;
        uv_timer_t timer;
    };
    int fd;
    void (*callback)(void *context);
    void *context;
};

static struct watch *watch_new(int fd, void (*callback)(void *context), void *context)
{
    struct watch *watch = xmalloc(sizeof *watch);
    *watch = (struct watch){ .fd = fd, .callback = callback, .context = context };
    watch->handle.data = watch;
    return watch;
}

static void on_readable(uv_poll_t *poll, UNUSED int status, UNUSED int events)
{
    const struct watch *watch = poll->data;
    watch->callback(watch->context);
}

struct watch *watch_readable(uv_loop_t *loop, int fd, void (*ready)(void *context), void *context)
{
    struct watch *watch = watch_new(fd, ready, context);
    if (uv_poll_init(loop, &watch->poll, fd) < 0) {
        close(fd);
        free(watch);
        return NULL;
    }
    watch_resume(watch);
    return watch;
}

static void on_due(uv_timer_t *timer)
{
    const struct watch *watch = timer->data;
    watch->callback(watch->context);
}

struct watch *watch_timer(uv_loop_t *loop, uint64_t delay_ms, void (*due)(void *context), void *context)
{
    struct watch *watch = watch_new(-1, due, context);
    uv_update_time(loop);
    uv_timer_init(loop, &watch->timer);
    uv_timer_start(&watch->timer, on_due, delay_ms, 0);
    return watch;
}

int watch_fd(const struct watch *watch)
{
    return watch->fd;
}

void watch_pause(struct watch *watch)
{
    uv_poll_stop(&watch->poll);
}

void watch_resume(struct watch *watch)
{
    if (!uv_is_active(&watch->handle))
        uv_poll_start(&watch->poll, UV_READABLE, on_readable);
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

int watch_release(struct watch **watch)
{
    struct watch *owned = take_ptr(watch);
    if (!owned)
        return -1;
    uv_close(&owned->handle, on_closed);
    return owned->fd;
}

void watch_close(struct watch **watch)
{
    int fd = watch_release(watch);
    close_fd(&fd);
}
