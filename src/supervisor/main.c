#include <signal.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/env.h"
#include "base/process.h"
#include "base/programs.h"
#include "base/secrecy.h"
#include "base/warnings.h"
#include "caps/ports.h"
#include "caps/resources.h"
#include "control/control.h"
#include "isolate/handover.h"
#include "linux/disk_reserve.h"
#include "sandbox/layout.h"
#include "sandbox/manage.h"
#include "supervisor/monitor.h"
#include "supervisor/publish.h"
#include "supervisor/settle.h"
#include "supervisor/ssh_relay.h"
#include "supervisor/supervisor.h"
#include "workspace/watch.h"

static struct supervisor supervisor = { .dir = -1, .phase = "runtime" };
static int listener = -1, running_lock = -1;
static uv_poll_t ended;
static uv_signal_t terminated;

static __attribute__((noreturn)) void finish(void);

/* No further request is answered, so a command that gets no answer finds the sandbox stopped. */
static void on_ended(UNUSED uv_poll_t *watch, UNUSED int status, UNUSED int events)
{
    const struct isolate_backend *backend = supervisor.isolate->backend;
    AUTO_ERROR struct error err = { 0 };
    monitor_collect();
    if (!monitor_has_explained() && backend->fault && backend->fault(supervisor.isolate, &err) < 0)
        warnings_post("stopped", "sandbox '%s' has stopped: %s", supervisor.sandbox.name, err.message);
    notice("the sandbox has ended by itself");
    finish();
}

static void on_terminated(uv_signal_t *watch, UNUSED int number)
{
    uv_stop(watch->loop);
}

/* The record is read under the lock: a change that comes later finds us running, and has us reload. */
static int claim(struct error *err)
{
    AUTO_JSON json_t *request = NULL;
    AUTO_FDS struct message_fds starters_lock = { 0 };
    int r = message_receive(HELPER_CHANNEL_FD, &request, &starters_lock);
    if (r < 0)
        return error_set(err, r, "kitbox-supervisor is started by kitbox, not by hand");
    messages_go_to_log();
    if (json_get_bool(request, "install"))
        supervisor.phase = "install";
    AUTO_SANDBOX struct sandbox named = { .id = xstrdup(json_get_text(request, "id")) };
    supervisor.dir = sandbox_open_dir(&named, err);
    listener = supervisor.dir < 0 ? supervisor.dir : control_listen(supervisor.dir, &running_lock, err);
    return listener < 0 ? listener : sandbox_load(named.id, &supervisor.sandbox, err);
}

static int start(struct error *err)
{

    int r = claim(err);
    if (r >= 0)
        r = disk_reserve_check(err);
    /* The last run may have been killed. */
    if (r >= 0)
        handover_finish(supervisor.dir);
    /* First, so that the proxy starts up while the sandbox is built. */
    if (r >= 0)
        r = proxy_client_start(supervisor.loop, &supervisor.sandbox, supervisor.dir, supervisor.phase,
                               &supervisor.proxy, err);
    const struct isolate_backend *backend = isolate_backend_of(supervisor.sandbox.settings.isolation);
    if (r >= 0)
        r = layout_describe(&supervisor.sandbox, &supervisor.spec, err);
    resources_limits(&supervisor.sandbox, &supervisor.spec.limits);
    if (r >= 0)
        warnings_begin(supervisor.sandbox.id, supervisor.sandbox.name);
    if (r >= 0)
        r = watch_begin(&supervisor.sandbox, err);
    time_t started = time(NULL);
    if (r >= 0)
        r = backend->start(supervisor.loop, &supervisor.spec, &supervisor.isolate, err);
    struct isolate *isolate = supervisor.isolate;
    if (!isolate)
        return r;
    settle_begin(&supervisor, started);
    r = monitor_start(&supervisor, err);
    if (r >= 0)
        r = proxy_client_attach(supervisor.proxy, isolate, err);
    if (r >= 0)
        r = resources_note(&supervisor.sandbox, supervisor.dir, &isolate->shortfalls, err);
    AUTO_JSON json_t *ports = ports_wanted(&supervisor.sandbox);
    if (r >= 0)
        r = publish_apply(&supervisor, ports, err);
    if (r < 0)
        return r;

    if (uv_poll_init(supervisor.loop, &ended, isolate->ended) < 0)
        return error_set(err, -EIO, "the supervisor cannot watch the sandbox");
    uv_poll_start(&ended, UV_READABLE, on_ended);
    return requests_serve(&supervisor, listener, HELPER_CHANNEL_FD, err);
}

static void stop(void)
{
    ssh_relay_stop();
    monitor_collect();
    if (supervisor.isolate) {
        AUTO_ERROR struct error err = { 0 };
        if (supervisor.isolate->backend->stop(supervisor.isolate, &err) < 0)
            warnings_post("writes", "sandbox '%s' may have lost its last writes: %s", supervisor.sandbox.name,
                          err.message);
        monitor_stop();
        watch_end(&supervisor.sandbox);
    }
    proxy_client_stop(supervisor.proxy);
    /* Last, because a command that has waited too long for the stop kills us, and then does this itself. */
    settle_end();
}

/* We outlive the command that started us, and the back end changes our working folder. */
static void settle_in(void)
{
    if (env_nonempty(ENV_KITBOX_HOME)) {
        AUTO_FREE char *home = dir_path(DIR_DATA);
        env_set(ENV_KITBOX_HOME, home);
    }
    programs_hold((const char *const[]){ "kitbox-keyring", "kitbox-proxy", "kitbox-secret", "kitbox-ssh-agent", NULL });
    signal(SIGPIPE, SIG_IGN);
    fcntl(HELPER_CHANNEL_FD, F_SETFD, FD_CLOEXEC);
    supervisor.loop = uv_default_loop();
    uv_signal_init(supervisor.loop, &terminated);
    uv_signal_start(&terminated, on_terminated, SIGTERM);
}

static void finish(void)
{
    stop();
    /* Only an ephemeral sandbox, which never starts again, may look stopped before we are gone. */
    if (supervisor.sandbox.settings.ephemeral) {
        close_fd(&running_lock);
        manage_collect(&supervisor.sandbox);
    }
    _exit(0);
}

int main(void)
{
    env_use(environ);
    secrecy_begin();
    settle_in();
    AUTO_ERROR struct error err = { 0 };
    int r = start(&err);
    if (r < 0) {
        stop();
        if (message_send_result(HELPER_CHANNEL_FD, r, &err) < 0)
            error_print(&err);
        _exit(1);
    }
    message_send_result(HELPER_CHANNEL_FD, 0, &err);
    close(HELPER_CHANNEL_FD);
    uv_run(supervisor.loop, UV_RUN_DEFAULT);
    finish();
}
