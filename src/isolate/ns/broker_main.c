/*
 * kitbox-broker. A socket file in a shared folder leads to its server whatever network namespace that is in, and whether or not the
 * mount is read-only. Before Landlock could refuse that, only a seccomp listener can.
 *
 * The filter holds every connect(), and we make it ourselves, on a copy of the descriptor and of the address. Letting
 * the kernel go on after a check would not do, even for TCP: another thread can change both meanwhile. An IP socket is
 * connected right here. For a Unix one a child becomes the caller, so that the kernel's permission checks apply and the
 * server sees the caller's ids. It opens the path once, and goes on only if the file is the sandbox's own
 * (broker_owned.c). The server would see that child's pid, so SO_PEERCRED is held too. broker_datagram.c has the rest.
 */
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/message.h"
#include "base/process.h"
#include "base/warnings.h"
#include "isolate/ns/broker_owned.h"
#include "isolate/ns/broker_worker.h"
#include "isolate/ns/caller.h"

enum {
    /* Where the broker keeps the descriptors of broker.c's request. */
    FD_CALLS = HELPER_CHANNEL_FD + 1,
    FD_NOTIFICATIONS,
    FD_INIT,
    FD_END,

    MAX_WORKERS = 512,
    MAX_LASTING_WORKERS = 384, /* of those, for connected datagram sockets, each of which keeps one */
    REMEMBERED_WORKERS = 4096,
    REMEMBERED_THREADS = 256,
    CONNECT_PATIENCE_MS = 5, /* before a child takes over a TCP connect that blocks */
    BIND_CHECK_MS = 10,
    EXIT_FOREIGN = 77,
};

static struct worker {
    struct seccomp_notif held;
    pid_t pid; /* 0 for a free place */
    struct socket_address address;
    bool second_try;
} workers[MAX_WORKERS];

/* For whom the latest workers stood in. */
static struct stand_in {
    pid_t worker, caller;
} stand_ins[REMEMBERED_WORKERS];
static size_t stand_in_count;

static int start_worker(struct socket_call *call, bool second_try, int (*work)(struct socket_call *call))
{
    size_t usable = work == datagram_connect ? MAX_LASTING_WORKERS : MAX_WORKERS;
    while (usable > 0 && workers[usable - 1].pid)
        usable--;
    pid_t caller = caller_inner_pid(call->process);
    pid_t pid = usable > 0 ? fork() : -1;
    if (pid < 0)
        return -EAGAIN;
    if (pid > 0) {
        workers[usable - 1] = (struct worker){ call->held, pid, call->address, second_try };
        stand_ins[stand_in_count++ % REMEMBERED_WORKERS] = (struct stand_in){ pid, caller };
        return CALL_ANSWERED;
    }

    close(FD_CALLS);
    owned_forget_expected();
    int r = setns(FD_INIT, CLONE_NEWUSER | CLONE_NEWNET) < 0 ? -EPERM : work(call);
    /* First, or a socket that the caller closes at once would live on. */
    close_fd(&call->sock);
    if (r != CALL_FOREIGN && r != CALL_ANSWERED)
        caller_answer(FD_NOTIFICATIONS, &call->held, r);
    _exit(r == CALL_FOREIGN ? EXIT_FOREIGN : 0);
}

static int let_continue(const struct socket_call *call)
{
    caller_continue(FD_NOTIFICATIONS, &call->held);
    return CALL_ANSWERED;
}

static int read_address(struct socket_call *call, uint64_t address, uint64_t len)
{
    call->address.len = (socklen_t)len;
    if (call->address.len > sizeof(struct sockaddr_storage))
        return -EINVAL;
    return caller_read(&call->held, address, call->address.bytes, call->address.len);
}

/* Fills in the caller and, if the call has one, its socket. */
static int open_call(struct socket_call *call, bool with_socket)
{
    call->process = caller_open(&call->held);
    if (call->process < 0)
        return call->process;
    if (with_socket) {
        call->sock = caller_take_fd(&call->held, call->process, (int)call->held.data.args[0]);
        if (call->sock < 0)
            return call->sock;
        if (getsockopt(call->sock, SOL_SOCKET, SO_DOMAIN, &call->family, &(socklen_t){ sizeof(int) }) < 0 ||
            getsockopt(call->sock, SOL_SOCKET, SO_TYPE, &call->type, &(socklen_t){ sizeof(int) }) < 0)
            return negative_errno();
    }
    return caller_waits(FD_NOTIFICATIONS, &call->held) ? 0 : -EINTR;
}

/* A signal ends a held call, which the thread then makes again, though we may have carried out the first. */
static bool repeats_last_connect(const struct socket_call *call)
{
    static struct last_connect {
        ino_t sock;
        struct socket_address address;
    } all[REMEMBERED_THREADS];
    struct last_connect *last = &all[call->held.pid % REMEMBERED_THREADS];
    struct stat st;
    if (fstat(call->sock, &st) < 0)
        return false;
    bool same = last->sock == st.st_ino && memcmp(last->address.bytes, call->address.bytes, call->address.len) == 0;
    *last = (struct last_connect){ st.st_ino, call->address };
    return same;
}

static int connect_ip(const struct socket_call *call)
{
    bool blocks = !(fcntl(call->sock, F_GETFL) & O_NONBLOCK);
    if (blocks)
        interrupt_every(CONNECT_PATIENCE_MS);
    int r = connect(call->sock, &call->address.any, call->address.len) < 0 ? negative_errno() : 0;
    if (blocks)
        interrupt_every(0);
    if (call->repeated && r == -EALREADY)
        return -EINPROGRESS;
    return call->repeated && r == -EISCONN ? 0 : r;
}

static int serve_connect(struct socket_call *call, bool second_try)
{
    int r = read_address(call, call->held.data.args[1], call->held.data.args[2]);
    if (r == 0)
        r = open_call(call, true);
    if (r < 0)
        return r;
    call->repeated = repeats_last_connect(call);
    if (call->family == AF_INET || call->family == AF_INET6) {
        r = connect_ip(call);
        return r == -EINTR ? start_worker(call, second_try, worker_connect) : r;
    }

    struct sockaddr_storage peer;
    if (call->family == AF_UNIX && call->repeated &&
        getpeername(call->sock, (struct sockaddr *)&peer, &(socklen_t){ sizeof peer }) == 0)
        return 0;
    bool datagrams = call->family == AF_UNIX && call->type == SOCK_DGRAM && call->address.any.sa_family == AF_UNIX;
    return start_worker(call, second_try, datagrams ? datagram_connect : worker_connect);
}

/* The kernel may go on with this and the next two: a race can make them fail, but not reach anything. */
static int serve_sendto(struct socket_call *call, bool second_try)
{
    bool datagram = read_address(call, call->held.data.args[4], call->held.data.args[5]) == 0 &&
                    call->address.any.sa_family == AF_UNIX && open_call(call, true) == 0 && call->family == AF_UNIX &&
                    call->type == SOCK_DGRAM;
    return datagram ? start_worker(call, second_try, datagram_send) : let_continue(call);
}

static int serve_bind(struct socket_call *call, UNUSED bool second_try)
{
    if (read_address(call, call->held.data.args[1], call->held.data.args[2]) == 0 && address_is_path(&call->address) &&
        open_call(call, true) == 0 && call->family == AF_UNIX)
        owned_expect(take_fd(&call->sock), (pid_t)call->held.pid);
    return let_continue(call);
}

/* Returns 0 unless `pid` is a worker's, or was and has not gone to another process. */
static pid_t caller_behind(pid_t pid)
{
    pid_t group = getpgid(pid);
    if (pid == 0 || (group >= 0 && group != getpgrp()))
        return 0;
    for (size_t age = 1; age <= MIN(stand_in_count, REMEMBERED_WORKERS); age++) {
        const struct stand_in *stand_in = &stand_ins[(stand_in_count - age) % REMEMBERED_WORKERS];
        if (stand_in->worker == pid)
            return stand_in->caller;
    }
    return 0;
}

static int serve_peer_credentials(struct socket_call *call, bool second_try)
{
    struct ucred peer = { 0 };
    if (open_call(call, true) == 0)
        getsockopt(call->sock, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer });
    call->peer = caller_behind(peer.pid);
    return call->peer ? start_worker(call, second_try, worker_peer_credentials) : let_continue(call);
}

static int serve_socket(struct socket_call *call, bool second_try)
{
    int r = open_call(call, false);
    return r < 0 ? r : start_worker(call, second_try, datagram_socket);
}

static int serve_socketpair(struct socket_call *call, bool second_try)
{
    int r = open_call(call, false);
    return r < 0 ? r : start_worker(call, second_try, datagram_pair);
}

/* filter_compiler.c says which of each kind are held, and broker.c sends them here. */
static const struct call_kind {
    int number;
    int (*serve)(struct socket_call *call, bool second_try);
} call_kinds[] = {
    { SYS_connect, serve_connect }, { SYS_sendto, serve_sendto },         { SYS_bind, serve_bind },
    { SYS_socket, serve_socket },   { SYS_socketpair, serve_socketpair }, { SYS_getsockopt, serve_peer_credentials },
};

static const struct call_kind *kind_of(const struct seccomp_notif *held)
{
    TABLE_EACH(kind, call_kinds)
        if (kind->number == held->data.nr)
            return kind;
    return NULL;
}

static void serve(const struct seccomp_notif *held, bool second_try)
{
    struct socket_call call = { .notifications = FD_NOTIFICATIONS, .held = *held, .process = -1, .sock = -1 };
    const struct call_kind *kind = kind_of(held);
    owned_update(second_try ? 0 : (pid_t)held->pid);
    int r = kind ? kind->serve(&call, second_try) : -ENOSYS;
    close_fd(&call.sock);
    close_fd(&call.process);
    if (r != CALL_ANSWERED)
        caller_answer(FD_NOTIFICATIONS, held, r);
}

static void refuse(const struct worker *worker)
{
    static bool hinted;
    if (!hinted)
        warnings_post_for_run(
            "socket",
            "a sandbox was kept from the socket %s, which is served outside it; to allow that, name the "
            "socket with --share-socket",
            worker->address.bytes + offsetof(struct sockaddr_un, sun_path));
    hinted = true;
    caller_answer(FD_NOTIFICATIONS, &worker->held, -EACCES);
}

static void finish_worker(struct worker *place, int status)
{
    const struct worker worker = *place;
    place->pid = 0;
    bool foreign = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_FOREIGN;
    /* The sandbox may have bound that socket after the worker was started. */
    if (foreign && !worker.second_try)
        serve(&worker.held, true);
    else if (foreign)
        refuse(&worker);
    else if (status != 0)
        caller_answer(FD_NOTIFICATIONS, &worker.held, -EIO);
}

static void reap_workers(int children)
{
    struct signalfd_siginfo info;
    while (read(children, &info, sizeof info) > 0) {
    }
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        TABLE_EACH(worker, workers)
            if (worker->pid == pid)
                finish_worker(worker, status);
}

static void on_alarm(UNUSED int number)
{
}

/* Returns a descriptor for SIGCHLD. */
static int settle_in(struct error *err)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });

    signal(SIGTERM, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_SETMASK, &children, NULL);
    int fd = signalfd(-1, &children, SFD_NONBLOCK);
    return fd < 0 ? error_errno(err, "cannot watch the socket broker's children") : fd;
}

/* Until the supervisor is gone. */
static void run(int children)
{
    struct pollfd watch[] = { { .fd = FD_CALLS, .events = POLLIN }, { .fd = children, .events = POLLIN } };
    for (;;) {
        if (poll(watch, ARRAY_LEN(watch), owned_update(0) ? BIND_CHECK_MS : -1) <= 0)
            continue;
        if (watch[1].revents)
            reap_workers(children);
        if (!watch[0].revents)
            continue;
        struct seccomp_notif held;
        if (read_exact(FD_CALLS, &held, sizeof held) < 0)
            return;
        serve(&held, false);
    }
}

static int check_reach(pid_t init, struct error *err)
{
    if (syscall(SYS_pidfd_getfd, FD_INIT, -1, 0) < 0 && errno != EBADF && errno != ESRCH)
        return error_errno(err, "to keep a sandbox from the host's sockets, this kernel needs "
                                "kernel.yama.ptrace_scope below 3; or use --isolation vm. pidfd_getfd");
    AUTO_FREE char *path = xasprintf("/proc/%d/root", init);
    AUTO_CLOSE int root = open_dir_at(AT_FDCWD, path);
    int r = root < 0 ? root : owned_begin(root);
    return r < 0 ? error_code(err, r, "cannot look at the sandbox's root") : 0;
}

int main(void)
{
    env_use(environ);
    AUTO_JSON json_t *request = NULL;
    struct message_fds fds = { 0 };
    /* They arrive as the lowest free numbers. */
    close_range(FD_CALLS, ~0U, 0);
    if (message_receive(HELPER_CHANNEL_FD, &request, &fds) < 0 || fds.count != FD_END - FD_CALLS ||
        fds.fd[0] != FD_CALLS || fds.fd[fds.count - 1] != FD_INIT || getpgrp() != getpid()) {
        notice("kitbox-broker is started by kitbox, not by hand");
        return 1;
    }
    messages_go_to_log();
    warnings_speak_for(json_get_text(request, "id"), json_get_text(request, "name"));
    AUTO_ERROR struct error err = { 0 };
    int children = check_reach((pid_t)json_get_int(request, "init"), &err) ?: settle_in(&err);
    message_send_result(HELPER_CHANNEL_FD, children, &err);
    close(HELPER_CHANNEL_FD);
    if (children >= 0)
        run(children);
    /* The workers are in our group. */
    kill(0, SIGKILL);
    return 1;
}
