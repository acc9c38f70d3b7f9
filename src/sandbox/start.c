#include "sandbox/start.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/process.h"
#include "base/ui.h"
#include "control/control.h"
#include "linux/systemd.h"
#include "store/paths.h"

/*
 * Before the supervisor has children, so that they all share its scope. A sandbox runs just as well without one, so a
 * failure is only logged; `run -d` tells the user when it matters.
 */
static void leave_our_unit(const struct sandbox *sandbox, pid_t supervisor, int log)
{
    if (sandbox->settings.ends_with_command)
        return;
    AUTO_ERROR struct error err = { 0 };
    AUTO_FREE char *unit = xasprintf("kitbox-sandbox-%s-%d.scope", sandbox->id, supervisor);
    if (systemd_leave_unit(unit, supervisor, &err) < 0)
        dprintf(log, "kitbox: %s\n", err.message);
}

static int await_boot(int control, int64_t deadline_ms, struct error *err)
{
    for (;;) {
        int r = wait_until_readable(control, deadline_ms);
        if (r < 0)
            return error_code(err, r, "cannot wait for " CONTROL_PEER);
        AUTO_JSON json_t *message = NULL;
        r = message_await(control, CONTROL_PEER, &message, NULL, err);
        if (r < 0)
            return r;
        if (json_get_str(message, "notice"))
            notice("%s", json_get_text(message, "notice"));
        else if (json_get_str(message, "progress"))
            ui_progress("%s", json_get_text(message, "progress"));
        else
            return message_check_reply(message, err);
    }
}

static int ask_to_boot(const struct sandbox *sandbox, int dir, int control, int64_t deadline_ms, struct error *err)
{
    /* Our lock on the folder goes along, so that if we die no other supervisor starts before this one has ended. */
    int copy = fcntl(dir, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return error_errno(err, "cannot pass on the sandbox's lock");
    AUTO_FDS struct message_fds lock = { { copy }, 1 };
    int r = control_send(control, json_pack("{s:s, s:s}", "op", "start", "id", sandbox->id), &lock, err);
    return r < 0 ? r : await_boot(control, deadline_ms, err);
}

static int start_supervisor(const struct sandbox *sandbox, int dir, int64_t deadline_ms, struct error *err)
{
    AUTO_CLOSE int log = openat(dir, SUPERVISOR_LOG_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0)
        return error_errno(err, "cannot open the supervisor's log");
    pid_t pid;
    AUTO_CLOSE int control = spawn_helper("kitbox-supervisor", log, true, &pid, err);
    if (control < 0)
        return control;
    leave_our_unit(sandbox, pid, log);
    int r = ask_to_boot(sandbox, dir, control, deadline_ms, err);
    if (r >= 0)
        return take_fd(&control);

    /* The caller may go on to remove the sandbox, so nothing of this start may still be running. */
    close_fd(&control);
    AUTO_ERROR struct error ignored = { 0 };
    if (control_stop(sandbox, &ignored) == 0)
        spawn_wait(pid);
    return r;
}

int start_sandbox(const struct sandbox *sandbox, int dir, int64_t deadline_ms, struct error *err)
{
    int control = start_supervisor(sandbox, dir, deadline_ms, err);
    return control < 0 ? error_wrap(err, control, "cannot start sandbox '%s'", sandbox->name) : control;
}
