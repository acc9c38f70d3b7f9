#include "init/exec.h"

#include <pty.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/message.h"
#include "base/text.h"
#include "init/descendants.h"
#include "init/preferences.h"
#include "init/relay.h"
#include "init/trust_command.h"
#include "init/user.h"
#include "linux/oom_score.h"
#include "wire/init.h"

enum {
    CANNOT_EXECUTE = 126,
    NOT_FOUND = 127
};

struct launch {
    const json_t *request;
    struct strv argv;
    struct account user;
    int stdio[3]; /* the command's ends */
};

static void close_stdio(struct launch *launch)
{
    TABLE_EACH(fd, launch->stdio)
        close_fd(fd);
}

static void launch_free(struct launch *launch)
{
    strv_free(&launch->argv);
    account_free(&launch->user);
    close_stdio(launch);
}

static int receive_argv(int stream, struct launch *launch, struct error *err)
{
    AUTO_BUF struct buf payload = { 0 };
    for (json_int_t left = json_get_int(launch->request, "argc"); left > 0; left--) {
        if (frame_receive(stream, &payload) != FRAME_ARG)
            return error_set(err, -EBADMSG, "the command's arguments were cut short");
        strv_add(&launch->argv, buf_str(&payload));
    }
    return launch->argv.len > 0 ? 0 : error_set(err, -EINVAL, "there is no command to run");
}

static int open_terminal(struct launch *launch, const json_t *tty, struct relay *relay)
{
    struct winsize size = { .ws_row = (uint16_t)json_get_int(tty, "rows"),
                            .ws_col = (uint16_t)json_get_int(tty, "columns") };
    if (openpty(&relay->output[0], &launch->stdio[0], NULL, NULL, &size) < 0)
        return negative_errno();
    preferences_set_modes(launch->stdio[0], json_object_get(tty, "modes"));
    relay->terminal = true;
    relay->input = fcntl(relay->output[0], F_DUPFD_CLOEXEC, 0);
    return relay->input < 0 ? negative_errno() : 0;
}

static int open_pipes(struct launch *launch, struct relay *relay)
{
    int *ours[] = { &relay->input, &relay->output[0], &relay->output[1] };
    for (size_t i = 0; i < ARRAY_LEN(ours); i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return negative_errno();
        struct stat st;
        if (fstat(ends[0], &st) == 0)
            relay->pipes[i] = st.st_ino;
        launch->stdio[i] = ends[i == STDIN_FILENO ? 0 : 1];
        *ours[i] = ends[i == STDIN_FILENO ? 1 : 0];
    }
    if (!json_get_bool(launch->request, "stdin"))
        close_fd(&relay->input);
    if (!json_get_bool(launch->request, "oneOutput"))
        return 0;
    close_fd(&relay->output[1]);
    return dup3(launch->stdio[1], launch->stdio[2], O_CLOEXEC) < 0 ? negative_errno() : 0;
}

/* The host's input is one that cannot be read, such as nohup leaves. The command finds that out only if it tries. */
static int open_unreadable_input(struct launch *launch)
{
    json_int_t fault = json_get_int(launch->request, "stdinFault");
    if (fault == 0)
        return 0;
    close_fd(&launch->stdio[0]);
    launch->stdio[0] = fault == EISDIR ? open("/", O_RDONLY | O_CLOEXEC) : open("/dev/null", O_WRONLY | O_CLOEXEC);
    return launch->stdio[0] < 0 ? negative_errno() : 0;
}

/*
 * We lead the session, as a shell would, and the command gets a process group in it. The kernel ignores Ctrl-Z for a group
 * that has no parent in its session. The command's orphans come to us, so that all its processes can be found.
 */
static int begin_session(const struct launch *launch, const struct relay *relay)
{
    if (setsid() < 0 || (relay->is_job && prctl(PR_SET_CHILD_SUBREAPER, 1) < 0))
        return negative_errno();
    return relay->terminal && ioctl(launch->stdio[0], TIOCSCTTY, 0) < 0 ? negative_errno() : 0;
}

static int open_stdio(struct launch *launch, struct relay *relay, struct error *err)
{
    const json_t *tty = json_object_get(launch->request, "tty");
    int r = tty ? open_terminal(launch, tty, relay) : open_pipes(launch, relay);
    if (r == 0)
        r = begin_session(launch, relay);
    if (r < 0)
        return error_code(err, r, "cannot make the command's %s", tty ? "terminal" : "pipes");
    /* Reopening /dev/stdout checks the owner. An id that cannot be given is reported on becoming it. */
    TABLE_EACH(fd, launch->stdio)
        if (*fd >= 0)
            (void)!fchown(*fd, launch->user.uid, (gid_t)-1);
    r = tty ? 0 : open_unreadable_input(launch);
    return r < 0 ? error_code(err, r, "cannot make the command's input") : 0;
}

static int adopt_stdio(const struct launch *launch)
{
    bool is_terminal = launch->stdio[1] < 0;
    for (int fd = 0; fd < 3; fd++)
        if (dup2(launch->stdio[is_terminal ? 0 : fd], fd) < 0)
            return -1;
    if (setpgid(0, 0) < 0)
        return -1;
    return is_terminal ? tcsetpgrp(STDIN_FILENO, getpid()) : 0;
}

static void adopt_environment(const struct launch *launch)
{
    JSON_EACH_KEY(name, value, json_object_get(launch->request, "env"))
        setenv(name, json_string_value(value) ?: "", true);
    setenv("HOME", launch->user.home, false);
    static const char *const user_variables[] = { "USER", "LOGNAME" };
    const json_t *declared = json_object_get(launch->request, "declared");
    TABLE_EACH(name, user_variables)
        if (launch->user.name && (!declared || json_has_str(declared, *name)))
            setenv(*name, launch->user.name, false);
}

/* A command is to be killed for memory before init is. In a guest, neither has a score. */
static void raise_oom_score(void)
{
    if (oom_score_get(AT_FDCWD, "/proc/self", 0) <= 0 || oom_score_set(AT_FDCWD, "/proc/self", OOM_SCORE_WORKLOAD) == 0)
        return;
    /* Where the host has only one id, an undumpable process may not write its own files in /proc. */
    prctl(PR_SET_DUMPABLE, 1);
    oom_score_set(AT_FDCWD, "/proc/self", OOM_SCORE_WORKLOAD);
    prctl(PR_SET_DUMPABLE, 0);
}

/* Returns only on failure, with the exit status to report, or a negative errno for a failure of our own. */
static int become_command(const struct launch *launch, struct error *err)
{
    if (adopt_stdio(launch) < 0 || close_range(3, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return error_errno(err, "cannot set up the command's descriptors");
    raise_oom_score();
    int r = user_become(&launch->user, err);
    if (r < 0)
        return r;
    const char *given = json_get_str(launch->request, "cwd");
    AUTO_FREE char *below_home = given && given[0] != '/' ? path_join(launch->user.home, given) : NULL;
    const char *cwd = below_home ?: given ?: launch->user.home;
    if (chdir(cwd) < 0) {
        error_format(err, false, errno, "cannot enter %s", cwd);
        return CANNOT_EXECUTE;
    }
    adopt_environment(launch);
    trust_enter_command(launch->request);
    user_adopt_umask(launch->request);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(launch->argv.items[0], launch->argv.items);
    int status = errno == ENOENT || errno == ENOTDIR ? NOT_FOUND : CANNOT_EXECUTE;
    error_format(err, false, errno, "cannot run %s", launch->argv.items[0]);
    return status;
}

static void report_failure(int stream, int status, const struct error *err)
{
    AUTO_FREE char *text = text_printable(err->message);
    AUTO_JSON json_t *reply = json_pack("{s:i, s:s}", "status", status, "failure", text);
    if (status < 0)
        message_send_result(stream, status, err);
    else
        message_send(stream, reply, NULL);
}

static int start_error(int code, struct error *err)
{
    struct rlimit processes;
    if (code == -EAGAIN && getrlimit(RLIMIT_NPROC, &processes) == 0 && processes.rlim_cur != RLIM_INFINITY)
        return error_set(err, -EBUSY,
                         "the sandbox is at its limit of %llu processes; kill a job, stop it, or raise --pids-limit",
                         (unsigned long long)processes.rlim_cur);
    return error_code(err, code, "cannot start a process in the sandbox");
}

int exec_signal(const json_t *request, struct error *err)
{
    pid_t pid = (pid_t)json_get_int(request, "pid"), server = (pid_t)json_get_int(request, "server");
    int number = (int)json_get_int(request, "signal");
    if (pid <= 1 || server <= 1)
        return error_set(err, -EINVAL, "that is not a command");
    if (number != SIGKILL)
        return kill(-pid, number) < 0 ? error_errno(err, "cannot signal the command") : 0;
    /* The server would end with the command, and the command's other processes could then no longer be found. */
    if (kill(server, SIGSTOP) < 0)
        return error_errno(err, "cannot kill the command");
    descendants_kill(server);
    kill(server, SIGCONT);
    return 0;
}

void exec_refuse(int stream, int code)
{
    AUTO_JSON json_t *request = NULL;
    AUTO_ERROR struct error err = { 0 };
    setsockopt(stream, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = 1 }, sizeof(struct timeval));
    if (message_receive(stream, &request, NULL) < 0)
        return;
    /* The command that has taken all the processes is the one that the user wants to kill. */
    if (streq(json_get_str(request, "op"), "signal"))
        message_send_result(stream, exec_signal(request, &err), &err);
    if (streq(json_get_str(request, "op"), "login") || streq(json_get_str(request, "op"), "sftp"))
        message_send_result(stream, start_error(code, &err), &err);
    if (streq(json_get_str(request, "op"), "connect"))
        write_all(stream, &(char){ (char)-code }, 1);
    if (!streq(json_get_str(request, "op"), "exec"))
        return;
    CLEANUP(launch_free) struct launch launch = { .request = request, .stdio = { -1, -1, -1 } };
    message_send_result(stream, receive_argv(stream, &launch, &err) ?: start_error(code, &err), &err);
}

/* Returns 1 once the program runs, and 0 when the child could not start it and has told the host why. */
static int start(struct launch *launch, struct relay *relay, struct error *err)
{
    preferences_apply(launch->request);
    trust_prepare_command(launch->request);
    int failed[2];
    if (pipe2(failed, O_CLOEXEC) < 0 || (relay->pid = fork()) < 0)
        return start_error(negative_errno(), err);
    if (relay->pid == 0) {
        report_failure(relay->stream, become_command(launch, err), err);
        _exit(write_all(failed[1], "!", 1) < 0);
    }
    close(failed[1]);
    close_stdio(launch);
    AUTO_CLOSE int news = failed[0];
    char byte;
    return read_exact(news, &byte, 1) == -EPIPE;
}

void exec_serve(int stream, const json_t *request)
{
    CLEANUP(launch_free) struct launch launch = { .request = request, .stdio = { -1, -1, -1 } };
    struct relay relay = {
        .stream = stream,
        .input = -1,
        .output = { -1, -1 },
        .user = &launch.user,
        .logged = json_get_bool(request, "logged"),
        .is_job = json_get_bool(request, "job"),
        .spares_servers = json_get_bool(request, "sparesServers"),
        .timeout_ms = json_get_int(request, "timeoutMs"),
    };
    AUTO_ERROR struct error err = { 0 };
    int r = receive_argv(stream, &launch, &err);
    if (r == 0)
        r = user_find(json_get_text(request, "user"), &launch.user, &err);
    if (r == 0)
        r = open_stdio(&launch, &relay, &err);
    if (r == 0)
        r = start(&launch, &relay, &err);
    if (r < 0)
        message_send_result(stream, r, &err);
    if (r <= 0)
        return;
    AUTO_JSON json_t *reply = json_pack("{s:i, s:i}", "pid", (int)relay.pid, "server", (int)getpid());
    message_send(stream, reply, NULL);
    relay_run(&relay);
}
