/*
 * sendmsg() takes its address from memory, where no filter sees it, and is too common to be held each time. So the
 * sandbox never gets a Unix datagram socket that can send:
 *
 * - socket() gives one that is shut down for writing, which cannot be undone. It binds and receives as usual.
 * - sendto() with an address is made here, from a socket of ours.
 * - connect() puts a seqpacket socket in its place, which keeps message bounds too but has one peer for good. We stay,
 *   and pass its messages on.
 * - socketpair() gives a seqpacket pair.
 */
#include <libgen.h>
#include <poll.h>
#include <sched.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "isolate/ns/broker_worker.h"
#include "isolate/ns/caller.h"
#include "linux/mounts.h"
#include "linux/rights.h"

enum {
    MAX_DATAGRAM = 256 << 10, /* more than the kernel's usual limit */
    MAX_PASSED_FDS = 253,     /* the kernel's */
    NAMING_RIGHTS = 1 << CAP_SYS_ADMIN | 1 << CAP_SYS_CHROOT,
};

static char datagram[MAX_DATAGRAM];

int datagram_socket(struct socket_call *call)
{
    int type = (int)call->held.data.args[1];
    int r = caller_become(call->process, 0);
    if (r < 0)
        return r;
    AUTO_CLOSE int sock = socket(AF_UNIX, type, (int)call->held.data.args[2]);
    if (sock < 0 || shutdown(sock, SHUT_WR) < 0)
        return negative_errno();
    r = caller_give_fd(call->notifications, &call->held, sock, SECCOMP_ADDFD_FLAG_SEND, 0, type & SOCK_CLOEXEC);
    return r < 0 ? r : CALL_ANSWERED;
}

int datagram_pair(struct socket_call *call)
{
    const __u64 *args = call->held.data.args;
    int flags = (int)args[1] & ~0xf, ours[2], theirs[2] = { -1, -1 };
    /* The first write finds a bad address while there is still no descriptor to leak. */
    int r = caller_become(call->process, 1 << CAP_SYS_PTRACE);
    if (r == 0 && caller_waits(call->notifications, &call->held))
        r = caller_write(&call->held, args[3], theirs, sizeof theirs);
    if (r < 0)
        return r;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | flags, (int)args[2], ours) < 0)
        return negative_errno();
    for (size_t i = 0; i < ARRAY_LEN(ours); i++) {
        theirs[i] = caller_give_fd(call->notifications, &call->held, ours[i], 0, 0, flags & SOCK_CLOEXEC);
        close(ours[i]);
        if (theirs[i] < 0)
            return theirs[i];
    }
    return caller_write(&call->held, args[3], theirs, sizeof theirs);
}

/*
 * A server answers to the name that a datagram came from, so `sender` must have the name of the caller's socket. That
 * is only text, and is free in an empty root.
 */
static int take_name(int sender, const struct socket_address *name)
{
    AUTO_CLOSE int here = open_dir_at(AT_FDCWD, ".");
    if (here < 0 || unshare(CLONE_NEWNS) < 0)
        return negative_errno();
    AUTO_CLOSE int empty = mount_new("tmpfs", MOUNT_OPTIONS("size", "4k"), MOUNT_INERT);
    if (empty < 0)
        return empty;
    if (fchdir(empty) < 0 || chroot(".") < 0)
        return negative_errno();
    AUTO_FREE char *path = xstrdup(name->bytes + offsetof(struct sockaddr_un, sun_path));
    int r = make_dirs(dirname(path), 0700);
    if (r == 0 && (bind(sender, &name->any, name->len) < 0 || fchdir(here) < 0))
        r = negative_errno();
    return r;
}

/* Returns a socket of ours that stands in for the caller's, and is connected to its target. */
static int open_sender(const struct socket_call *call)
{
    struct socket_address target, name = { .len = sizeof name.local };
    int r = worker_find_target(call, NAMING_RIGHTS, &target);
    if (r < 0)
        return r;
    AUTO_CLOSE int sender = socket(AF_UNIX, SOCK_DGRAM, 0);
    if (sender < 0 || getsockname(call->sock, &name.any, &name.len) < 0)
        return negative_errno();
    name.len = MIN(name.len, (socklen_t)sizeof name.local);
    r = address_is_path(&name) ? take_name(sender, &name) : 0;
    if (r < 0)
        return r;
    return connect(sender, &target.any, target.len) < 0 || rights_keep(0) < 0 ? negative_errno() : take_fd(&sender);
}

struct delivery {
    int sender;
    size_t len;
    int flags;
};

static int try_send(const void *context)
{
    const struct delivery *delivery = context;
    ssize_t sent = send(delivery->sender, datagram, delivery->len, delivery->flags);
    return sent < 0 ? negative_errno() : (int)sent;
}

int datagram_send(struct socket_call *call)
{
    const __u64 *args = call->held.data.args;
    if (args[2] > sizeof datagram)
        return -EMSGSIZE;
    int r = caller_read(&call->held, args[1], datagram, args[2]);
    AUTO_CLOSE int sender = r < 0 ? r : open_sender(call);
    if (sender < 0)
        return sender;
    /* A call that a signal has ended is made again, and its datagram must not arrive twice. */
    if (!caller_waits(call->notifications, &call->held))
        return -EINTR;
    int flags = (int)args[3] | (fcntl(call->sock, F_GETFL) & O_NONBLOCK ? MSG_DONTWAIT : 0);
    return worker_persist(call, try_send, &(struct delivery){ sender, args[2], flags });
}

/* Passes one message on, with its descriptors. Returns false once either side is gone. */
static bool pass_message(const struct pollfd *from, int to)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(MAX_PASSED_FDS * sizeof(int)) + 1024];
    struct iovec data = { datagram, sizeof datagram };
    struct msghdr in = { .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control };
    ssize_t n = recvmsg(from->fd, &in, MSG_DONTWAIT);
    if (n < 0)
        return errno == EAGAIN;
    if (n == 0 && (from->revents & POLLRDHUP))
        return false;

    struct cmsghdr *rights = CMSG_FIRSTHDR(&in);
    while (rights && rights->cmsg_type != SCM_RIGHTS)
        rights = CMSG_NXTHDR(&in, rights);
    data.iov_len = (size_t)n;
    struct msghdr out = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = rights, .msg_controllen = rights ? rights->cmsg_len : 0
    };
    bool sent = sendmsg(to, &out, MSG_NOSIGNAL) >= 0;
    for (size_t at = CMSG_LEN(0); at < out.msg_controllen; at += sizeof(int)) {
        int fd;
        memcpy(&fd, (const char *)rights + at, sizeof fd);
        close(fd);
    }
    return sent;
}

/* Only the caller's own folder in /proc tells, and that is closed to us if the caller hides from debuggers. */
static bool closes_on_exec(const struct socket_call *call)
{
    AUTO_FREE char *path = xasprintf("fdinfo/%d", (int)call->held.data.args[0]);
    AUTO_BUF struct buf info = { 0 };
    const char *flags = read_file_at(call->process, path, 4096, &info) < 0 ? NULL : strstr(buf_str(&info), "flags:");
    return !flags || (strtoul(strchr(flags, ':') + 1, NULL, 8) & O_CLOEXEC);
}

int datagram_connect(struct socket_call *call)
{
    bool close_on_exec = closes_on_exec(call);
    AUTO_CLOSE int sender = open_sender(call);
    if (sender < 0)
        return sender;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) < 0)
        return negative_errno();
    AUTO_CLOSE int ours = pair[0], theirs = pair[1];
    fcntl(theirs, F_SETFL, fcntl(call->sock, F_GETFL) & O_NONBLOCK);
    static const int timeouts[] = { SO_RCVTIMEO, SO_SNDTIMEO };
    TABLE_EACH(option, timeouts) {
        struct timeval timeout = { 0 };
        getsockopt(call->sock, SOL_SOCKET, *option, &timeout, &(socklen_t){ sizeof timeout });
        setsockopt(theirs, SOL_SOCKET, *option, &timeout, sizeof timeout);
    }
    int r = caller_give_fd(call->notifications, &call->held, theirs, SECCOMP_ADDFD_FLAG_SETFD,
                           (int)call->held.data.args[0], close_on_exec);
    if (r < 0)
        return r;
    close_fd(&theirs);
    close_fd(&call->process);
    caller_answer(call->notifications, &call->held, 0);

    /* Answers still arrive at the socket that the caller had. */
    struct pollfd watch[] = { { .fd = ours, .events = POLLIN | POLLRDHUP }, { .fd = call->sock, .events = POLLIN } };
    while (poll(watch, ARRAY_LEN(watch), -1) > 0) {
        if (watch[0].revents && !pass_message(&watch[0], sender))
            break;
        if ((watch[1].revents & POLLHUP) || (watch[1].revents && !pass_message(&watch[1], ours)))
            watch[1].fd = -1;
    }
    return CALL_ANSWERED;
}
