#include "supervisor/guard_watch.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/warnings.h"
#include "workspace/lapse.h"

enum {
    LOOK_EVERY_MS = 200, /* or a millisecond for each file, if that is more */
    MAX_MENDED = 64,     /* in one look */
};

static void on_ended(uv_poll_t *watch, UNUSED int status, UNUSED int events)
{
    const struct supervisor *supervisor = watch->data;
    uv_poll_stop(watch);
    warnings_post("stopped", "sandbox '%s' has stopped: kitbox-guard, which protects its workspace, has ended",
                  supervisor->sandbox.name);
    uv_stop(watch->loop);
}

static bool seal_in_every_share(const char *path, void *context)
{
    const struct supervisor *supervisor = context;
    struct isolate *isolate = supervisor->isolate;
    if (!isolate->backend->seal)
        return false;
    for (size_t i = 0; i < supervisor->spec.share_count; i++) {
        const struct share *share = &supervisor->spec.shares[i];
        if (share->kind != SHARE_FOLDER || share->read_only || !path_is_within(path, share->source))
            continue;
        AUTO_FREE char *inside = xasprintf("%s/%s", share->target, path + strlen(share->source));
        AUTO_ERROR struct error ignored = { 0 };
        if (isolate->backend->seal(isolate, inside, &ignored) < 0)
            return false;
    }
    return true;
}

static char *find_lasting_lapse(struct supervisor *supervisor)
{
    char *path = lapse_find();
    for (int mended = 0; path && mended < MAX_MENDED && lapse_mend(path, seal_in_every_share, supervisor); mended++)
        text_replace(&path, lapse_find());
    return path;
}

/* One that is idle would have stopped by itself soon, and needs no warning. */
bool guard_watch_stops_now(struct supervisor *supervisor)
{
    static bool is_stopping;
    AUTO_FREE char *path = is_stopping ? NULL : find_lasting_lapse(supervisor);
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
