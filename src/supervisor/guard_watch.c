#include "supervisor/guard_watch.h"

#include "base/alloc.h"
#include "base/warnings.h"

static void on_ended(uv_poll_t *watch, UNUSED int status, UNUSED int events)
{
    const struct supervisor *supervisor = watch->data;
    uv_poll_stop(watch);
    warnings_post("stopped", "sandbox '%s' has stopped: kitbox-guard, which protects its workspace, has ended",
                  supervisor->sandbox.name);
    uv_stop(watch->loop);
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
    return 0;
}
