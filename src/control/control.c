#include "control/control.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/syscalls.h"
#include "base/warnings.h"
#include "isolate/isolate.h"
#include "linux/systemd.h"
#include "store/paths.h"

enum {
    ANSWER_TIMEOUT_S = 120, /* a secret's command, or a walk over a large workspace, may take long */
    STOP_PATIENCE_MS = 6000,
    KILL_PATIENCE_MS = 10000,
};

static int open_existing_dir(const struct sandbox *sandbox)
{
    AUTO_FREE char *relative = path_of_sandbox(sandbox->id);
    AUTO_FREE char *path = path_in_data(relative);
    return open_dir_at(AT_FDCWD, path);
}

/* By way of the descriptor, because the folder's own path may not fit in an address. */
static struct sockaddr_un socket_address(int dir)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "%s/" CONTROL_SOCKET_FILE, FD_PATH(dir));
    return address;
}

/* The supervisor's pid, which is 0 when it is in a pid namespace that we cannot see; -1 when there is none. */
static pid_t lock_holder(int dir)
{
    AUTO_CLOSE int fd = dir < 0 ? -1 : openat(dir, RUNNING_LOCK_FILE, O_RDONLY | O_CLOEXEC);
    struct flock lock = { .l_type = F_WRLCK };
    return fd >= 0 && fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : -1;
}

pid_t control_supervisor_pid(const struct sandbox *sandbox)
{
    AUTO_CLOSE int dir = open_existing_dir(sandbox);
    return lock_holder(dir);
}

bool control_is_running(const struct sandbox *sandbox)
{
    return control_supervisor_pid(sandbox) >= 0;
}

void control_warn_if_tied(const struct sandbox *sandbox)
{
    AUTO_CLOSE int dir = open_existing_dir(sandbox);
    pid_t supervisor = lock_holder(dir);
    AUTO_FREE char *service = supervisor > 0 ? systemd_service_of(supervisor) : NULL;
    if (!service)
        return;
    warnings_speak_for(sandbox->id, sandbox->name);
    warnings_post_for_run(
        "scope",
        "sandbox '%s' will be killed when %s stops, because it has no systemd scope of its own. For "
        "one, run 'sudo loginctl enable-linger USER', on Debian or Ubuntu install dbus-user-session, and "
        "start it again",
        sandbox->name, service);
}

int control_listen(int dir, int *ret_lock, struct error *err)
{
    if (lock_holder(dir) >= 0)
        return error_set(err, -EBUSY, "the sandbox runs already");

    /* The socket comes first, so that whoever sees the lock can connect. */
    struct sockaddr_un address = socket_address(dir);
    AUTO_CLOSE int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    unlinkat(dir, CONTROL_SOCKET_FILE, 0);
    if (sock < 0 || bind(sock, (struct sockaddr *)&address, sizeof address) < 0 || listen(sock, SOMAXCONN) < 0)
        return error_errno(err, "cannot make the control socket");

    AUTO_CLOSE int lock = openat(dir, RUNNING_LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0 || fcntl(lock, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) < 0)
        return error_errno(err, "cannot lock the sandbox");
    *ret_lock = take_fd(&lock);
    return take_fd(&sock);
}

int control_connect(const struct sandbox *sandbox, struct error *err)
{
    AUTO_CLOSE int dir = open_existing_dir(sandbox);
    AUTO_CLOSE int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval timeout = { .tv_sec = ANSWER_TIMEOUT_S };
    if (sock < 0 || setsockopt(sock, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) < 0)
        return error_errno(err, "cannot make a socket");

    struct sockaddr_un address = socket_address(dir);
    if (connect(sock, (struct sockaddr *)&address, sizeof address) == 0)
        return take_fd(&sock);
    if (errno == ENOENT || errno == ECONNREFUSED)
        return error_set(err, -ESRCH, "sandbox '%s' is not running", sandbox->name);
    return error_errno(err, "cannot reach sandbox '%s'", sandbox->name);
}

int control_send(int control, json_t *request, struct message_fds *fds, struct error *err)
{
    AUTO_JSON json_t *owned = request;
    json_object_set_new(owned, "version", json_integer(CONTROL_VERSION));
    int r = message_send(control, owned, fds);
    if (r < 0)
        return error_set(err, r, "the sandbox has stopped");
    if (fds)
        message_fds_close(fds);
    return 0;
}

int control_ask(int control, json_t *request, struct message_fds *fds, json_t **ret_reply, struct error *err)
{
    int r = control_send(control, request, fds, err);
    if (r < 0)
        return r;
    r = message_await(control, CONTROL_PEER, ret_reply, fds, err);
    if (r == -EPIPE)
        return error_set(err, r, "%s, as it does when another command stops the sandbox", err->message);
    return r < 0 ? r : message_check_reply(*ret_reply, err);
}

int control_call(int control, json_t *request, struct message_fds *fds, struct error *err)
{
    AUTO_JSON json_t *reply = NULL;
    return control_ask(control, request, fds, &reply, err);
}

int control_apply(int control, struct error *err)
{
    json_t *request = CONTROL_OP("apply");
    json_object_set_new(request, "sshAuthSock", json_string(env_text(ENV_SSH_AUTH_SOCK)));
    return control_call(control, request, NULL, err);
}

int control_await_services(int control, struct error *err)
{
    AUTO_JSON json_t *reply = NULL;
    int r = control_ask(control, CONTROL_OP("services"), NULL, &reply, err);
    if (r < 0)
        return r;
    JSON_EACH(warning, json_object_get(reply, "warnings"))
        notice("warning: %s", json_string_value(warning) ?: "");
    return 0;
}

int control_open_stream(int control, struct error *err)
{
    AUTO_FDS struct message_fds fds = { 0 };
    int r = control_call(control, CONTROL_OP("open"), &fds, err);
    if (r < 0)
        return r;
    return fds.count == 1 ? take_fd(&fds.fd[0]) : error_set(err, -EMFILE, "too many open files");
}

int control_send_to_init(int control, json_t *request, struct error *err)
{
    AUTO_JSON json_t *owned = request;
    int stream = control_open_stream(control, err);
    /* If init is gone, the missing reply says so. */
    if (stream >= 0)
        message_send(stream, owned, NULL);
    return stream;
}

int control_await_init(int stream, int patience_s, struct error *err)
{
    setsockopt(stream, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ patience_s }, sizeof(struct timeval));
    int r = message_receive_reply(stream, "the sandbox's init", NULL, NULL, err);
    setsockopt(stream, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ 0 }, sizeof(struct timeval));
    return r;
}

int control_ask_init(int control, json_t *request, int patience_s, struct error *err)
{
    AUTO_CLOSE int stream = control_send_to_init(control, request, err);
    if (stream < 0)
        return stream;
    int r = control_await_init(stream, patience_s, err);
    return r < 0 ? r : take_fd(&stream);
}

static int reload_by(const char *op, const struct sandbox *sandbox, struct error *err)
{
    AUTO_CLOSE int control = control_connect(sandbox, err);
    int r = control < 0 ? control : control_call(control, CONTROL_OP(op), NULL, err);
    /* A supervisor that hangs up has ended its proxy first. */
    return r == -ESRCH || r == -EPIPE ? 0 : r;
}

int control_reload(const struct sandbox *sandbox, struct error *err)
{
    return reload_by("reload", sandbox, err);
}

int control_reload_requests(const struct sandbox *sandbox, struct error *err)
{
    int r = reload_by("reload-requests", sandbox, err);
    /* An older supervisor must still take the other rules, which may close something. */
    AUTO_ERROR struct error ignored = { 0 };
    if (r == -ENOSYS)
        control_reload(sandbox, &ignored);
    return r;
}

bool control_predates_jobs(const struct sandbox *sandbox)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int control = control_connect(sandbox, &ignored);
    if (control < 0)
        return false;
    setsockopt(control, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = 1 }, sizeof(struct timeval));
    return control_call(control, CONTROL_OP("jobs"), NULL, &ignored) == -ENOSYS;
}

static bool end_process(int pidfd, int signal, int patience_ms)
{
    sys_pidfd_send_signal(pidfd, signal);
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, patience_ms)) > 0;
}

int control_stop(const struct sandbox *sandbox, struct error *err)
{
    AUTO_CLOSE int dir = open_existing_dir(sandbox);
    pid_t pid = lock_holder(dir);
    if (pid < 0)
        return 0;
    if (pid == 0)
        return error_set(err, -EPERM, "sandbox '%s' was started in another pid namespace; stop it from there",
                         sandbox->name);

    /* If the same pid still holds the lock, the descriptor cannot be of a process that inherited the number. */
    AUTO_CLOSE int pidfd = sys_pidfd_open(pid);
    if (lock_holder(dir) != pid)
        return 0;
    if (pidfd < 0)
        return error_errno(err, "cannot stop sandbox '%s'", sandbox->name);
    bool has_disks = sandbox->settings.isolation == ISOLATION_VM;
    int patience_ms = STOP_PATIENCE_MS + (has_disks ? ISOLATE_VM_STOP_LIMIT_S * 1000 : 0);
    if (end_process(pidfd, SIGTERM, patience_ms) || end_process(pidfd, SIGKILL, KILL_PATIENCE_MS))
        return 0;
    return error_set(err, -ETIMEDOUT, "the supervisor of '%s', process %d, does not end", sandbox->name, pid);
}
