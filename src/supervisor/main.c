#include <signal.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/env.h"
#include "base/process.h"
#include "base/programs.h"
#include "base/secrecy.h"
#include "base/warnings.h"
#include "caps/table.h"
#include "control/control.h"
#include "isolate/handover.h"
#include "linux/disk_reserve.h"
#include "sandbox/manage.h"
#include "store/state.h"
#include "supervisor/boot_process.h"
#include "supervisor/checkpoints.h"
#include "supervisor/guard_watch.h"
#include "supervisor/handover_walk.h"
#include "supervisor/jobs.h"
#include "supervisor/monitor.h"
#include "supervisor/publish.h"
#include "supervisor/spec.h"
#include "supervisor/supervisor.h"
#include "workspace/guards.h"
#include "workspace/watch.h"

static struct supervisor supervisor = { .dir = -1, .views = PRIVATE_VIEWS_INIT, .phase = "runtime" };
static int listener = -1, running_lock = -1;
static int folder_lock = -1, boot_connection = -1;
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

/* The record is read once we can be seen to run: a change that comes later then has us reload. */
static int claim(struct error *err)
{
    AUTO_JSON json_t *request = NULL;
    AUTO_FDS struct message_fds fds = { 0 };
    int r = message_receive(HELPER_CHANNEL_FD, &request, &fds);
    if (r < 0 || fds.count != 1)
        return error_set(err, -EINVAL, "kitbox-supervisor is started by kitbox, not by hand");
    if (json_get_int(request, "version") != CONTROL_VERSION)
        return error_set(err, -EPROTO, "kitbox and kitbox-supervisor are of different versions; install kitbox again");
    folder_lock = take_fd(&fds.fd[0]);
    messages_go_to_log();

    AUTO_SANDBOX struct sandbox named = { .id = xstrdup(json_get_text(request, "id")) };
    supervisor.dir = sandbox_open_dir(&named, err);
    if (supervisor.dir < 0)
        return supervisor.dir;
    listener = control_listen(supervisor.dir, &running_lock, err);
    if (listener < 0)
        return listener;
    r = sandbox_load(named.id, &supervisor.sandbox, err);
    if (r < 0)
        return r;
    r = sandbox_check_plan(&supervisor.sandbox, err);
    if (r < 0)
        return r;
    return supervisor.sandbox.settings.ephemeral ? state_forgo_durability(err) : 0;
}

static int begin_boot(struct error *err)
{
    struct boot_plan plan;
    int r = boot_choose(&supervisor.sandbox, &plan, err);
    if (r < 0)
        return r;
    r = disk_reserve_check(err);
    if (r < 0)
        return r;
    /* The last run may have been killed. */
    handover_finish(supervisor.dir);
    supervisor.phase = plan.first_phase;
    boot_connection = boot_process_start(&supervisor, &plan, listener, folder_lock, err);
    close_fd(&folder_lock);
    return MIN(boot_connection, 0);
}

static int launch_proxy(struct error *err)
{
    return proxy_client_start(supervisor.loop, &supervisor.sandbox, supervisor.dir, supervisor.phase, &supervisor.proxy,
                              err);
}

static int prepare_host(struct error *err)
{
    int r = caps_prepare(&supervisor.sandbox, err);
    if (r < 0)
        return r;
    r = spec_make(&supervisor.sandbox, &supervisor.spec, &supervisor.views, err);
    if (r < 0)
        return r;
    warnings_begin(supervisor.sandbox.id, supervisor.sandbox.name);
    return 0;
}

static int start_back_end(struct error *err)
{
    time_t started = time(NULL);
    const struct isolate_backend *backend = isolate_backend_of(supervisor.sandbox.settings.isolation);
    int r = backend->start(supervisor.loop, &supervisor.spec, &supervisor.isolate, err);
    if (r < 0)
        return r;
    handover_walk_begin(&supervisor, started);
    if (uv_poll_init(supervisor.loop, &ended, supervisor.isolate->ended) < 0)
        return error_set(err, -EIO, "the supervisor cannot watch the sandbox");
    uv_poll_start(&ended, UV_READABLE, on_ended);
    r = guard_watch_begin(&supervisor, err);
    return r < 0 ? r : monitor_start(&supervisor, err);
}

static int attach_proxy(struct error *err)
{
    return proxy_client_attach(supervisor.proxy, supervisor.isolate, err);
}

static int apply_capabilities(struct error *err)
{
    AUTO_SETUP struct setup setup = { 0 };
    int r = caps_setup(&supervisor.sandbox, supervisor.phase, SETUP_SUPERVISION, &setup, err);
    if (r < 0)
        return r;
    supervisor.stays_up = setup.stays_up;
    r = publish_apply(&supervisor, setup.ports, err);
    return r < 0 ? r : caps_started(&supervisor.sandbox, supervisor.dir, supervisor.isolate, err);
}

/* They come up while the boot process sets the sandbox up. It waits for them before the first hook. */
static int start_services(struct error *err)
{
    supervisor.services = services_open(supervisor.loop, supervisor.isolate, supervisor.dir);
    if (streq(supervisor.phase, "install") && supervisor.sandbox.settings.skip_install)
        return 0;
    return supervisor_apply_services(&supervisor, &supervisor.sandbox, err);
}

static int start_checkpoints(struct error *err)
{
    return checkpoints_begin(&supervisor, err);
}

static int serve(struct error *err)
{
    return requests_serve(&supervisor, listener, HELPER_CHANNEL_FD, take_fd(&boot_connection), err);
}

static int start(struct error *err)
{
    /* The proxy is launched early, so that it starts up while the sandbox is built. */
    static int (*const steps[])(struct error * err) = {
        claim,        begin_boot,         launch_proxy,   prepare_host,      start_back_end,
        attach_proxy, apply_capabilities, start_services, start_checkpoints, serve,
    };
    TABLE_EACH(step, steps) {
        int r = (*step)(err);
        if (r < 0)
            return r;
    }
    return 0;
}

static void stop(void)
{
    checkpoints_end();
    services_close(take_ptr(&supervisor.services));
    monitor_collect();
    if (supervisor.isolate) {
        AUTO_ERROR struct error err = { 0 };
        if (supervisor.isolate->backend->stop(supervisor.isolate, &err) < 0)
            warnings_post("writes", "sandbox '%s' may have lost its last writes: %s", supervisor.sandbox.name,
                          err.message);
        monitor_stop();
    }
    jobs_close();
    guards_stop(&supervisor.spec);
    proxy_client_stop(supervisor.proxy);
    /* Last, because a command that has waited too long for the stop kills us, and then does these itself. */
    handover_walk_end();
    if (supervisor.spec.share_count > 0)
        watch_end(&supervisor.sandbox);
}

/* We outlive the command that started us, and the back end changes our working folder. */
static void set_up_process(void)
{
    if (env_nonempty(ENV_KITBOX_HOME)) {
        AUTO_FREE char *home = dir_path(DIR_DATA);
        env_set(ENV_KITBOX_HOME, home);
    }
    AUTO_STRV struct strv programs = { 0 };
    strv_add(&programs, "kitbox-checkpoint");
    strv_add(&programs, "kitbox-job");
    strv_add(&programs, "kitbox-keyring");
    strv_add(&programs, "kitbox-proxy");
    strv_add(&programs, "kitbox-secret");
    caps_programs(&programs);
    programs_hold((const char *const *)programs.items);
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
    set_up_process();
    AUTO_ERROR struct error err = { 0 };
    int r = start(&err);
    if (r < 0) {
        boot_process_kill();
        stop();
        if (message_send_result(HELPER_CHANNEL_FD, r, &err) < 0)
            error_print(&err);
        _exit(1);
    }

    close(HELPER_CHANNEL_FD);
    uv_run(supervisor.loop, UV_RUN_DEFAULT);
    finish();
}
