/* dockerd@1: a Docker engine in the guest, with a disk of its own. */
#include "caps/rows.h"

#include "base/alloc.h"
#include "base/buf.h"
#include "base/clock.h"
#include "base/env.h"
#include "caps/launch.h"
#include "compose/plan.h"
#include "control/control.h"
#include "store/hook_logs.h"
#include "store/paths.h"
#include "wire/init.h"

enum {
    ENGINE_LIMIT_S = 60,
    EMULATED_ENGINE_LIMIT_S = 300,
    MAX_ENGINE_LIMIT_S = 3600,
    RESTART_DELAY_S = 1,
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

/* Returns its pid. It gets no flag at all, since daemon.json may set any of them. Its traffic is captured like any other. */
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
    AUTO_CLOSE int log = hook_log_open(dir, "dockerd", 0, "dockerd", err);
    return log < 0 ? log : exec_in_background(control, &launch, log, err);
}

/* Fails with -ESRCH once the process `pid` has exited, and with -ETIMEDOUT at the deadline. */
static int await_engine(const struct sandbox *sandbox, int pid, int64_t deadline, int control, struct error *err)
{
    int left_ms = (int)MAX(deadline - monotonic_ms(), 1);
    json_t *request = json_pack("{s:s, s:i, s:i, s:s}", "op", "engine", "timeoutMs", left_ms, "pid", pid, "user",
                                sandbox->settings.user.spec);
    AUTO_CLOSE int stream = control_ask_init(control, request, left_ms / 1000 + 30, err);
    return MIN(stream, 0);
}

/* The last line that the engine wrote, without the "[it exited ...]" that init puts after it. */
static char *read_last_words(int dir)
{
    AUTO_JSON json_t *logs = NULL;
    AUTO_ERROR struct error ignored = { 0 };
    hook_logs_read(dir, &logs, &ignored);
    struct slice last = slice_of("nothing");
    JSON_EACH(log, logs) {
        struct slice rest = slice_of(streq(json_get_str(log, "hook"), "dockerd") ? json_get_text(log, "output") : "");
        for (struct slice line; slice_take_field(&rest, '\n', &line);) {
            const char *trailer = memmem(line.data, line.len, EXEC_LOG_TRAILER, strlen(EXEC_LOG_TRAILER));
            if (trailer)
                line.len = (size_t)(trailer - line.data);
            if (line.len > 0)
                last = line;
        }
    }
    return xstrndup(last.data, MIN(last.len, (size_t)QUOTED_BYTES));
}

static int start(const struct boot *boot, struct error *err)
{
    const struct sandbox *sandbox = boot->sandbox;
    const json_t *config = json_object_get(plan_capability(sandbox->plan, SANDBOX_TYPE("dockerd@1")), "config");
    if (!streq(boot->phase, "runtime") || !json_get_bool(config, "autoStart"))
        return 0;
    int limit_s = choose_limit(sandbox, err);
    if (limit_s < 0)
        return limit_s;

    /* dockerd gives its containerd only 15 s, which a cold and slow guest may miss, so it gets more than one try. */
    int64_t deadline = monotonic_ms() + (int64_t)limit_s * 1000;
    int exits = 0;
    while (exits < MAX_ENGINE_STARTS && monotonic_ms() < deadline) {
        int pid = launch_engine(sandbox, boot->dir, boot->control, err);
        if (pid < 0)
            return error_wrap(err, pid, "dockerd@1 needs a Docker engine in the image");
        int r = await_engine(sandbox, pid, deadline, boot->control, err);
        if (r == -ETIMEDOUT)
            break;
        if (r != -ESRCH)
            return r;
        exits++;
        /* This also lets its last output reach the log. */
        sleep(RESTART_DELAY_S);
    }
    /* The sandbox may be removed with its logs, so the message carries the engine's last line. */
    AUTO_FREE char *words = read_last_words(boot->dir);
    return error_set(
        err, -ETIMEDOUT,
        "the Docker engine %s not answer within the limit of %d s (KITBOX_ENGINE_TIMEOUT); it last said: %s",
        exits == MAX_ENGINE_STARTS ? "keeps exiting, so it will" : "did", limit_s, words);
}

static int contribute(const struct sandbox *sandbox, UNUSED const void *facts, struct setup *setup,
                      UNUSED struct error *err)
{
    setup->privileged = true;
    /* Beside the roots, so that it outlasts a recreate and goes with the sandbox. */
    setup->engine_disk = path_of_sandbox_file(sandbox->id, ENGINE_DISK_FILE);
    return 0;
}

const struct cap_type cap_dockerd = {
    .types = { SANDBOX_TYPE("dockerd@1") },
    .needs_vm = true,
    .parts = SETUP_MACHINE,
    .contribute = contribute,
    .start = start,
};
