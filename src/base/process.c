#include "base/process.h"

#include <assert.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/message.h"
#include "base/programs.h"

/* Each descriptor goes by way of a number above all the others, so that none is overwritten before its turn. */
static void arrange_fds(posix_spawn_file_actions_t *actions, const int *fds, int count)
{
    int spare = count;
    for (int i = 0; i < count; i++)
        spare = MAX(spare, fds[i] + 1);
    for (int i = 0; i < count; i++)
        if (fds[i] >= 0)
            posix_spawn_file_actions_adddup2(actions, fds[i], spare + i);
    for (int i = 0; i < count; i++) {
        if (fds[i] >= 0)
            posix_spawn_file_actions_adddup2(actions, spare + i, i);
        else
            posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_RDWR, 0);
    }
    posix_spawn_file_actions_addclosefrom_np(actions, count);
}

/* Does what posix_spawnp() does, which would search the process's own PATH and not the one that was handed over. */
static int spawn_from_path(const struct spawn *spawn, const posix_spawn_file_actions_t *actions,
                           const posix_spawnattr_t *attributes, pid_t *ret_pid)
{
    const char *name = spawn->argv[0];
    char *const *argv = (char *const *)spawn->argv;
    char *const *env = (char *const *)(spawn->env ?: env_all());
    if (!*name || strchr(name, '/'))
        return -posix_spawn(ret_pid, name, actions, attributes, argv, env);

    int failure = -ENOENT;
    const char *rest = env_get(ENV_PATH) ?: "/bin:/usr/bin";
    while (rest) {
        const char *end = strchrnul(rest, ':');
        /* An empty entry stands for the current folder. */
        AUTO_FREE char *path = end == rest ? xstrdup(name) : xasprintf("%.*s/%s", (int)(end - rest), rest, name);
        rest = *end ? end + 1 : NULL;
        if (access(path, X_OK) < 0) {
            if (errno == EACCES)
                failure = -EACCES;
            continue;
        }
        int r = -posix_spawn(ret_pid, path, actions, attributes, argv, env);
        if (r == -EACCES)
            failure = r;
        else if (r != -ENOENT)
            return r;
    }
    return failure;
}

int spawn_process(const struct spawn *spawn, pid_t *ret_pid, struct error *err)
{
    assert(spawn->fd_count >= 3);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    arrange_fds(&actions, spawn->fds, (int)spawn->fd_count);

    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (spawn->new_session ? POSIX_SPAWN_SETSID : 0));

    int r = spawn_from_path(spawn, &actions, &attributes, ret_pid);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return r == 0 ? 0 : error_code(err, r, "cannot run %s", spawn->argv[0]);
}

int spawn_wait(pid_t pid)
{
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return negative_errno();
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int make_pipe(int *ret_read, int *ret_write, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    *ret_read = ends[0];
    *ret_write = ends[1];
    return 0;
}

int make_socket_pair(int *ret_ours, int *ret_theirs, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot make a socket");
    *ret_ours = pair[0];
    *ret_theirs = pair[1];
    return 0;
}

int wait_until_readable(int fd, int64_t deadline_ms)
{
    while (!deadline_has_passed(deadline_ms)) {
        int64_t left_ms = deadline_ms - monotonic_ms();
        int ready = poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, deadline_ms ? (int)MAX(left_ms, 0) : -1);
        if (ready > 0)
            return 0;
        if (ready < 0 && errno != EINTR)
            return negative_errno();
    }
    return -ETIMEDOUT;
}

int spawn_helper(const char *name, int stderr_fd, bool new_session, pid_t *ret_pid, struct error *err)
{
    AUTO_CLOSE int ours = -1, theirs = -1;
    int r = make_socket_pair(&ours, &theirs, err);
    if (r < 0)
        return r;

    struct spawn spawn = {
        .fds = (const int[]){ -1, -1, stderr_fd, theirs },
        .fd_count = HELPER_CHANNEL_FD + 1,
        .new_session = new_session,
    };
    r = programs_spawn(name, &spawn, ret_pid, err);
    return r < 0 ? r : take_fd(&ours);
}

static int collect(const int fds[2], const struct capture *capture)
{
    struct pollfd watch[] = { { .fd = fds[0], .events = POLLIN }, { .fd = fds[1], .events = POLLIN } };
    struct buf *sinks[] = { capture->output, capture->errors };
    int64_t deadline = monotonic_ms() + capture->timeout_ms;
    while (watch[0].fd >= 0 || watch[1].fd >= 0) {
        int64_t left_ms = deadline - monotonic_ms();
        int wait_ms = capture->timeout_ms ? (int)MAX(left_ms, 0) : -1;
        long ready = TEMP_FAILURE_RETRY(poll(watch, ARRAY_LEN(watch), wait_ms));
        if (ready <= 0)
            return ready < 0 ? negative_errno() : -ETIMEDOUT;
        for (size_t i = 0; i < ARRAY_LEN(watch); i++) {
            if (!watch[i].revents || !sinks[i])
                continue;
            ssize_t n = read(watch[i].fd, buf_reserve(sinks[i], 16384), 16384);
            if (n <= 0)
                watch[i].fd = -1;
            else
                buf_commit(sinks[i], (size_t)n);
            if (sinks[i]->len > capture->limit)
                return -EFBIG;
        }
    }
    return 0;
}

/* No input is /dev/null, and not an empty file, which a program from snap may not inherit. */
int make_input_file(struct slice bytes)
{
    AUTO_CLOSE int input = bytes.len > 0 ? memfd_create("input", MFD_CLOEXEC) : open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (input < 0 || write_all(input, bytes.data, bytes.len) < 0 || lseek(input, 0, SEEK_SET) < 0)
        return negative_errno();
    return take_fd(&input);
}

int spawn_capture(const char *const *argv, const struct capture *capture, struct error *err)
{
    AUTO_CLOSE int input = make_input_file(capture->input);
    AUTO_CLOSE int output = -1, child_output = -1, errors = -1, child_errors = -1;
    if (input < 0)
        return error_code(err, input, "cannot prepare to run %s", argv[0]);
    int r = make_pipe(&output, &child_output, err);
    if (r == 0 && capture->errors)
        r = make_pipe(&errors, &child_errors, err);
    if (r < 0)
        return r;

    const int fds[] = { input, child_output, capture->errors ? child_errors : STDERR_FILENO };
    pid_t pid;
    r = spawn_process(&(struct spawn){ .argv = argv, .fds = fds, .fd_count = ARRAY_LEN(fds) }, &pid, err);
    if (r < 0)
        return r;
    close_fd(&child_output);
    close_fd(&child_errors);

    r = collect((const int[]){ output, errors }, capture);
    if (r < 0)
        kill(pid, SIGKILL);
    int status = spawn_wait(pid);
    if (r == -ETIMEDOUT)
        return error_set(err, r, "%s passed its time limit of %d s", argv[0], capture->timeout_ms / 1000);
    if (r == -EFBIG)
        return error_set(err, r, "%s passed its output limit of %zu bytes", argv[0], capture->limit);
    return r < 0 || status < 0 ? error_code(err, MIN(r, status), "cannot follow %s", argv[0]) : status;
}

int run_forked(int (*work)(void *context, struct error *err), void *context, struct error *err)
{
    AUTO_CLOSE int ours = -1, theirs = -1;
    int r = make_socket_pair(&ours, &theirs, err);
    if (r < 0)
        return r;

    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "cannot fork");
    if (pid == 0) {
        r = work(context, err);
        _exit(message_send_result(theirs, r, err) < 0);
    }
    close_fd(&theirs);
    r = message_receive_reply(ours, "a helper process", NULL, NULL, err);
    spawn_wait(pid);
    return r;
}
