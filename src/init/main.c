/* PID 1 of a sandbox. It reaps orphans, and forks a server for each stream that the host opens. */
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/message.h"
#include "init/accept.h"
#include "init/copy.h"
#include "init/engine.h"
#include "init/exec.h"
#include "init/files.h"
#include "init/forward.h"
#include "init/guest.h"
#include "init/keeper.h"
#include "init/listeners.h"
#include "init/relay.h"
#include "init/setup.h"
#include "init/sftp/serve.h"
#include "init/trust.h"
#include "init/user.h"
#include "init/watch.h"
#include "linux/modules.h"
#include "wire/init.h"

static int kill_everything(UNUSED const json_t *request, UNUSED struct error *err)
{
    kill(-1, SIGKILL);
    return 0;
}

/* A request either has a result, or takes over the stream and answers for itself. */
static const struct {
    const char *op;
    int (*apply)(const json_t *request, struct error *err);
    void (*converse)(int stream, const json_t *request);
    bool uses_listeners;
} requests[] = {
    { "setup", .apply = setup_apply },
    { "trust", .apply = trust_install },
    { "files", .apply = files_write },
    { "exec", .converse = exec_serve },
    { "signal", .apply = exec_signal },
    { "get", .converse = copy_serve_get },
    { "put", .converse = copy_serve_put },
    { "save", .converse = copy_serve_save },
    { "forward", .converse = forward_serve },
    { "connect", .converse = forward_serve_connect },
    { "login", .converse = user_serve_login },
    { "sftp", .converse = sftp_serve },
    { "sync", .apply = files_sync },
    { "kill", .apply = kill_everything },
    { "engine", .apply = engine_await },
    { "endpoint", .converse = accept_serve_endpoint, .uses_listeners = true },
    { "listen", .converse = accept_serve_listen, .uses_listeners = true },
    { "accept", .converse = accept_serve, .uses_listeners = true },
};

static void serve(int stream)
{
    AUTO_JSON json_t *request = NULL;
    if (message_receive(stream, &request, NULL) < 0)
        return;
    AUTO_ERROR struct error err = { 0 };
    TABLE_EACH(row, requests) {
        if (!streq(row->op, json_get_str(request, "op")))
            continue;
        if (!row->uses_listeners)
            listeners_drop();
        if (row->converse)
            row->converse(stream, request);
        else
            message_send_result(stream, row->apply(request, &err), &err);
        return;
    }
    message_send_result(stream, error_set(&err, -ENOSYS, "init does not know this request; restart the sandbox"), &err);
}

/* False once the host has hung up. */
static bool accept_stream(int children)
{
    AUTO_FDS struct message_fds fds = { 0 };
    char byte;
    if (receive_with_fds(INIT_CONTROL_FD, &byte, 1, &fds) < 0)
        return false;
    listeners_collect();
    pid_t server = fds.count == 1 ? fork() : 1;
    if (server < 0)
        exec_refuse(fds.fd[0], negative_errno());
    if (server == 0) {
        close(INIT_CONTROL_FD);
        close(children);
        serve(fds.fd[0]);
        _exit(0);
    }
    return true;
}

/* False once no child is left. */
static bool reap(int children)
{
    struct signalfd_siginfo info;
    while (read(children, &info, sizeof info) > 0) {
    }
    pid_t pid;
    while ((pid = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
        listeners_forget(pid);
    return pid == 0;
}

/* Whatever outlasts the grace period is killed by the kernel when we exit. */
static void stop_everything(int children)
{
    kill(-1, SIGTERM);
    int64_t deadline = monotonic_ms() + INIT_STOP_GRACE_MS;
    for (int64_t left; reap(children) && (left = deadline - monotonic_ms()) > 0;)
        poll(&(struct pollfd){ .fd = children, .events = POLLIN }, 1, (int)left);
}

/* The kernel runs this as "modprobe -q -- NAME". */
static int load_module(const char *name)
{
    AUTO_CLOSE int modules = open_dir_at(AT_FDCWD, GUEST_MODULES);
    return modules < 0 || modules_probe(modules, name) < 0;
}

int main(int argc, char **argv)
{
    if (argc > 0 && streq(basename(argv[0]), "runc"))
        return engine_runc(argv);
    if (argc > 1 && streq(argv[0], GUEST_MODPROBE))
        return load_module(argv[argc - 1]);
    if (argc > 0 && streq(argv[0], WATCHER_NAME))
        return watch_host_main();
    if (getpid() != 1) {
        notice("kitbox-init runs only as the first process of a sandbox");
        return 1;
    }
    if (streq(argv[0], KEEPER_NAME))
        return keeper_main();
    if (streq(argv[0], GUEST_INIT)) {
        guest_boot();
        relay_report_memory_kills();
    }
    /* The workload's root lacks CAP_SYS_PTRACE, so this keeps it away from our memory and streams. */
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NAME, "kitbox-init");
    umask(022);

    sigset_t blocked;
    sigfillset(&blocked);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    int children = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);
    if (children < 0 || listeners_begin() < 0)
        return 1;

    struct pollfd watch[] = { { .fd = INIT_CONTROL_FD, .events = POLLIN }, { .fd = children, .events = POLLIN } };
    while (TEMP_FAILURE_RETRY(poll(watch, ARRAY_LEN(watch), -1)) > 0) {
        if (watch[1].revents)
            reap(children);
        if (watch[0].revents && !accept_stream(children))
            break;
    }
    stop_everything(children);
    return 0;
}
