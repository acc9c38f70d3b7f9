#include "supervisor/boot_process.h"

#include <sys/prctl.h>

#include "base/process.h"
#include "base/syscalls.h"
#include "base/ui.h"
#include "store/state.h"

static struct {
    pid_t pid; /* 0 once it has been reaped */
    int pidfd;
    uv_poll_t watch;
} child;

static void send_text(const char *kind, const char *text)
{
    AUTO_JSON json_t *message = json_pack("{s:s}", kind, text);
    message_send(HELPER_CHANNEL_FD, message, NULL);
}

static void relay_notice(UNUSED void *context, const char *text)
{
    send_text("notice", text);
}

static void relay_progress(UNUSED void *context, const char *text)
{
    send_text("progress", text);
}

static __attribute__((noreturn)) void boot_and_report(const struct supervisor *supervisor, const struct boot_plan *plan,
                                                      int control, int folder_lock)
{
    static const struct ui starter = { .notice = relay_notice, .progress = relay_progress };
    prctl(PR_SET_NAME, "kitbox-boot");
    signal(SIGTERM, SIG_DFL);
    state_leave_to_parent();
    ui_use(&starter);
    struct error err = { 0 };
    int r = boot_run(&supervisor->sandbox, plan, supervisor->dir, control, &err);
    /* Before the answer, so that the next command does not find the folder still locked. */
    close(folder_lock);
    message_send_result(HELPER_CHANNEL_FD, r, &err);
    _exit(r < 0);
}

static void on_exit_of_child(uv_poll_t *watch, UNUSED int status, UNUSED int events)
{
    const struct supervisor *supervisor = watch->data;
    uv_close((uv_handle_t *)watch, NULL);
    close_fd(&child.pidfd);
    bool has_answered = child.pid > 0 && spawn_wait(child.pid) == 0;
    child.pid = 0;
    if (!has_answered)
        uv_stop(supervisor->loop);
}

int boot_process_start(struct supervisor *supervisor, const struct boot_plan *plan, int listener, int folder_lock,
                       struct error *err)
{
    AUTO_CLOSE int ours = -1, theirs = -1;
    int r = make_socket_pair(&ours, &theirs, err);
    if (r < 0)
        return r;
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "cannot start the boot process");
    if (pid == 0) {
        close(listener);
        close(ours);
        boot_and_report(supervisor, plan, theirs, folder_lock);
    }
    child.pid = pid;
    child.pidfd = sys_pidfd_open(pid);
    r = child.pidfd < 0 ? negative_errno() : uv_poll_init(supervisor->loop, &child.watch, child.pidfd);
    if (r < 0)
        return error_code(err, r, "cannot follow the boot process");
    child.watch.data = supervisor;
    uv_poll_start(&child.watch, UV_READABLE, on_exit_of_child);
    return take_fd(&ours);
}

void boot_process_kill(void)
{
    if (child.pid <= 0)
        return;
    kill(child.pid, SIGKILL);
    spawn_wait(child.pid);
    child.pid = 0;
}
