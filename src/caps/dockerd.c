#include "caps/dockerd.h"

#include "base/alloc.h"
#include "base/buf.h"
#include "base/clock.h"
#include "base/env.h"
#include "caps/lifecycle.h"
#include "compose/plan.h"
#include "control/control.h"

enum {
    ENGINE_LIMIT_S = 60,
    EMULATED_ENGINE_LIMIT_S = 300,
    MAX_ENGINE_LIMIT_S = 3600,
    ENGINE_WAIT_S = 3, /* between looks at whether it has exited */
    MAX_ENGINE_STARTS = 4,
    QUOTED_BYTES = 500,
};

static int choose_limit(const struct sandbox *sandbox, struct error *err)
{
    const char *chosen = env_text(ENV_KITBOX_ENGINE_TIMEOUT);
    uint64_t seconds = sandbox->settings.emulated ? EMULATED_ENGINE_LIMIT_S : ENGINE_LIMIT_S;
    if (*chosen && (!slice_to_uint(slice_of(chosen), MAX_ENGINE_LIMIT_S, &seconds) || seconds == 0))
        return error_set(err, -EINVAL, "KITBOX_ENGINE_TIMEOUT is seconds from 1 to %d, not '%s'", MAX_ENGINE_LIMIT_S,
                         chosen);
    return (int)seconds;
}

/* With no flag at all, since daemon.json may set any of them. Its traffic is captured like any other. */
static int launch_engine(const struct sandbox *sandbox, int dir, int control, struct error *err)
{
    AUTO_LAUNCH struct launch launch = { 0 };
    int r = launch_prepare(sandbox, NULL, NULL, &launch, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *all = launch.env;
    launch.env = json_pack("{s:s}", "PATH", json_get_text(all, "PATH"));
    launch.user = "0:0";
    launch.cwd = "/";
    strv_add(&launch.argv, "dockerd");
    return hooks_run_service(&launch, "dockerd", dir, control, err);
}

static int await_engine(const struct sandbox *sandbox, int limit_s, int control, struct error *err)
{
    json_t *request =
        json_pack("{s:s, s:i, s:s}", "op", "engine", "timeoutMs", limit_s * 1000, "user", sandbox->settings.user.spec);
    AUTO_CLOSE int stream = control_ask_init(control, request, limit_s + 30, err);
    return MIN(stream, 0);
}

/* Returns whether the engine has exited, and gives the last line that it wrote itself. */
static bool read_last_words(int dir, struct buf *words)
{
    AUTO_JSON json_t *logs = NULL;
    AUTO_ERROR struct error ignored = { 0 };
    struct slice last = slice_of("nothing");
    bool exited = false;
    hooks_read_logs(dir, &logs, &ignored);
    JSON_EACH(log, logs) {
        struct slice rest = slice_of(streq(json_get_str(log, "hook"), "dockerd") ? json_get_text(log, "output") : "");
        for (struct slice line; slice_take_field(&rest, '\n', &line);) {
            exited = slice_take_prefix(&line, "[it exited");
            last = exited || line.len == 0 ? last : line;
        }
    }
    buf_consume(words, words->len);
    buf_add(words, last.data, MIN(last.len, (size_t)QUOTED_BYTES));
    return exited;
}

int dockerd_start(const struct sandbox *sandbox, int dir, int control, struct error *err)
{
    const json_t *engine = plan_capability(sandbox->plan, SANDBOX_TYPE("dockerd@1"));
    if (!json_get_bool(json_object_get(engine, "config"), "autoStart"))
        return 0;
    int limit_s = choose_limit(sandbox, err), starts = 0;
    if (limit_s < 0)
        return limit_s;
    /* dockerd gives its containerd only 15 s, which a cold and slow guest may miss, so it gets more than one try. */
    AUTO_BUF struct buf words = { 0 };
    int64_t deadline = monotonic_ms() + (int64_t)limit_s * 1000;
    for (bool exited = true; monotonic_ms() < deadline; exited = read_last_words(dir, &words)) {
        if (exited && ++starts > MAX_ENGINE_STARTS)
            break;
        int r = exited ? launch_engine(sandbox, dir, control, err) : 0;
        if (r < 0)
            return error_wrap(err, r, "dockerd@1 needs a Docker engine in the image");
        r = await_engine(sandbox, MIN(limit_s, ENGINE_WAIT_S), control, err);
        if (r != -ETIMEDOUT)
            return r;
        error_clear(err);
    }
    /* The sandbox may be removed with its logs, so the message carries the engine's last line. */
    return error_set(
        err, -ETIMEDOUT,
        "the Docker engine %s not answer within the limit of %d s (KITBOX_ENGINE_TIMEOUT); it last said: %s",
        starts > MAX_ENGINE_STARTS ? "keeps exiting, so it will" : "did", limit_s, buf_str(&words));
}
