#include "supervisor/guard_watch.h"

#include "base/alloc.h"
#include "base/warnings.h"
#include "workspace/lapse.h"

enum {
    LOOK_EVERY_MS = 200, /* or a millisecond for each file, if that is more */
};

static void on_ended(uv_poll_t *watch, UNUSED int status, UNUSED int events)
{
    const struct supervisor *supervisor = watch->data;
    uv_poll_stop(watch);
    warnings_post("stopped", "sandbox '%s' has stopped: kitbox-guard, which protects its workspace, has ended",
                  supervisor->sandbox.name);
    uv_stop(watch->loop);
}

/* One that is idle would have stopped by itself soon, and needs no warning. */
bool guard_watch_stops_now(struct supervisor *supervisor)
{
    static bool is_stopping;
    AUTO_FREE char *path = is_stopping ? NULL : lapse_find();
    if (!path)
        return is_stopping;
    is_stopping = true;
    if (supervisor->users > 0 || supervisor->pinned || supervisor->stays_up)
        warnings_post("stopped",
                      "sandbox '%s' has stopped: your git obeys %s, which after a change on the host was no longer "
                      "protected. The next start protects it",
                      supervisor->sandbox.name, path);
    uv_stop(supervisor->loop);
    return true;
}

static void on_time(uv_timer_t *timer)
{
    guard_watch_stops_now(timer->data);
}

/* A timer, because closing an inotify instance would take longer than the rest of a stop. */
static void begin_looking(struct supervisor *supervisor)
{
    static uv_timer_t timer;
    uint64_t period_ms = MAX(lapse_count(), (size_t)LOOK_EVERY_MS);
    uv_timer_init(supervisor->loop, &timer);
    timer.data = supervisor;
    uv_timer_start(&timer, on_time, period_ms, period_ms);
}

int guard_watch_begin(struct supervisor *supervisor, struct error *err)
{
    static uv_poll_t watches[ISOLATE_MAX_SHARES];
    for (size_t i = 0; i < supervisor->spec.share_count; i++) {
        const struct share_guard *guard = &supervisor->spec.shares[i].guard;
        if (guard->pid <= 0)
            continue;
        if (uv_poll_init(supervisor->loop, &watches[i], guard->channel) < 0)
            return error_set(err, -EIO, "the supervisor cannot watch kitbox-guard");
        watches[i].data = supervisor;
        uv_poll_start(&watches[i], UV_READABLE, on_ended);
    }
    if (lapse_count() > 0)
        begin_looking(supervisor);
    return 0;
}
