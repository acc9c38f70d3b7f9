/*
 * The namespace back end.
 *
 * One child is cloned into new user, mount, pid, network, ipc, uts and cgroup namespaces. As root of that
 * outer user namespace it builds the network and the root filesystem. Then it moves into a second user
 * namespace, nested in the first, and becomes init. All other namespaces belong to the outer one, so no
 * process of the sandbox, root included, can change a mount, a route or a firewall rule.
 */
#include "isolate/ns/ns.h"

#include <linux/nsfs.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/message.h"
#include "base/process.h"
#include "base/syscalls.h"
#include "isolate/cgroup.h"
#include "isolate/ns/confine.h"
#include "isolate/ns/guard.h"
#include "isolate/ns/network.h"
#include "isolate/ns/rootfs.h"
#include "isolate/ns/socket_scope.h"
#include "isolate/ns/sources.h"
#include "isolate/rename/for_ns.h"
#include "linux/graft.h"
#include "linux/oom_score.h"
#include "wire/init.h"

struct ns_sandbox {
    struct isolate isolate; /* `ended` is init's pidfd */
    const struct isolate_spec *spec;
    pid_t init;
    int control;
    int firewall; /* kept open: closing it waits for the kernel's grace period */
    int notifications;
    int cgroup_note;
    bool brokered;
    struct broker broker;
    uv_poll_t watch;
};

/* The descriptors that the child hands out. The IPv6 listeners come last, and may be missing. */
enum {
    OUT_NOTIFICATIONS,
    OUT_FIREWALL,
    OUT_PROC,
    OUT_TCP4,
    OUT_DNS4,
    OUT_TCP6,
    OUT_DNS6,
    OUT_COUNT
};

static int hand_out(int control, int notifications, int firewall, const struct net_listeners *listeners)
{
    const int *fd = listeners->fd;
    AUTO_CLOSE int proc = open_dir_at(AT_FDCWD, "/proc");
    struct message_fds fds = {
        .fd = { notifications, firewall, proc, fd[NET_TCP4], fd[NET_DNS4], fd[NET_TCP6], fd[NET_DNS6] },
        .count = fd[NET_TCP6] < 0 ? OUT_TCP6 : OUT_COUNT,
    };
    AUTO_JSON json_t *done = json_object();
    return message_send(control, done, &fds);
}

static int become_init(int control, int program, struct error *err)
{
    /* Last, because a change of credentials clears it. If the supervisor is gone already, init sees EOF. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    program = fcntl(program, F_DUPFD_CLOEXEC, INIT_CONTROL_FD + 1);
    if (null < 0 || program < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        dup2(null, STDERR_FILENO) < 0 || dup2(control, INIT_CONTROL_FD) < 0 ||
        close_range(INIT_CONTROL_FD + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return error_errno(err, "cannot prepare init's descriptors");
    execveat(program, "", (char *const[]){ (char *)"kitbox-init", NULL }, (char *const[]){ NULL }, AT_EMPTY_PATH);
    return error_errno(err, "cannot run kitbox-init");
}

/* A user namespace holds all its users together to its maker's limit, so this comes before the nested one. */
static int limit_processes(uint64_t wanted, struct error *err)
{
    struct rlimit host = { 0 };
    if (wanted == 0)
        return 0;
    rlim_t most = getrlimit(RLIMIT_NPROC, &host) < 0 ? wanted : MIN(wanted, host.rlim_max);
    return setrlimit(RLIMIT_NPROC, &(struct rlimit){ most, most }) < 0 ? error_errno(err, "cannot limit processes") : 0;
}

/* Runs in the clone, and returns only on failure. */
static int build_sandbox(const struct ns_sandbox *ns, struct sources *sources, int control, struct error *err)
{
    const struct isolate_spec *spec = ns->spec;
    for (int signal_number = 1; signal_number < NSIG; signal_number++)
        signal(signal_number, SIG_DFL);
    umask(022);
    char mapped;
    if (setsid() < 0 || read_exact(control, &mapped, 1) < 0)
        _exit(1);

    struct net_listeners listeners;
    int firewall = -1;
    int r = spec->map.kind == IDMAP_SHIFTED ? 0 : sources_open(spec, sources, err);
    if (r == 0)
        r = sources_cover(spec, sources, err);
    if (r == 0)
        r = rootfs_enter(spec, sources, err);
    if (r == 0 && sethostname(spec->hostname, strlen(spec->hostname)) < 0)
        r = error_errno(err, "cannot set the host name");
    if (r == 0)
        r = network_build(&spec->map, &listeners, &firewall, err);
    /* With one id, kitbox-monitor is in the outer namespace as the user who makes the nested one, and counts there. */
    uint64_t processes = spec->limits.processes.value;
    bool counts_monitor = processes > 0 && spec->map.kind == IDMAP_SINGLE;
    if (r == 0)
        r = limit_processes(processes + counts_monitor, err);
    int notifications = r < 0 ? r : confine_self(&spec->map, ns->brokered, ns_renames_are_held(spec), err);
    if (notifications < 0)
        return notifications;
    r = counts_monitor ? limit_processes(processes, err) : 0;
    if (r < 0)
        return r;
    if (hand_out(control, notifications, firewall, &listeners) < 0)
        _exit(1);
    return become_init(control, sources->init, err);
}

static int clone_sandbox(struct ns_sandbox *ns, struct error *err)
{
    /* Only root may make the idmapped mounts that it needs, and only from outside. */
    CLEANUP(sources_close) struct sources sources = { .init = -1 };
    int r = ns->spec->map.kind == IDMAP_SHIFTED ? sources_open(ns->spec, &sources, err) : 0;
    /* The working folder, unlike a descriptor, is carried into the new mount namespace. */
    AUTO_CLOSE int data = r < 0 ? r : dir_open(DIR_DATA, ".", err);
    if (data < 0)
        return data;
    int pair[2];
    if (fchdir(data) < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot prepare the sandbox");
    ns->control = pair[0];
    AUTO_CLOSE int inside = pair[1];

    unsigned long flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |
                          CLONE_NEWCGROUP | CLONE_PIDFD | SIGCHLD;
    ns->init = (pid_t)syscall(SYS_clone, flags, NULL, &ns->isolate.ended, NULL, NULL);
    if (ns->init == 0) {
        close_fd(&ns->control);
        message_send_result(inside, build_sandbox(ns, &sources, inside, err), err);
        _exit(1);
    }
    return ns->init < 0 ? userns_error(negative_errno(), err) : 0;
}

static int await_sandbox(struct ns_sandbox *ns, struct error *err)
{
    int r = idmap_apply(&ns->spec->map, ns->init, err);
    if (r < 0)
        return r;
    oom_score_set_first(ns->init);
    send_with_fds(ns->control, "m", 1, NULL);
    AUTO_FDS struct message_fds fds = { 0 };
    r = message_receive_reply(ns->control, "the sandbox's first process", NULL, &fds, err);
    if (r < 0)
        return r;
    if (fds.count < OUT_TCP6)
        return error_set(err, -EMFILE, "too many open files");

    ns->notifications = take_fd(&fds.fd[OUT_NOTIFICATIONS]);
    ns->firewall = take_fd(&fds.fd[OUT_FIREWALL]);
    ns->isolate.proc = take_fd(&fds.fd[OUT_PROC]);
    ns->isolate.first = ns->init;
    int *listener = ns->isolate.listeners.fd;
    listener[NET_TCP4] = take_fd(&fds.fd[OUT_TCP4]);
    listener[NET_DNS4] = take_fd(&fds.fd[OUT_DNS4]);
    listener[NET_TCP6] = fds.count == OUT_COUNT ? take_fd(&fds.fd[OUT_TCP6]) : -1;
    listener[NET_DNS6] = fds.count == OUT_COUNT ? take_fd(&fds.fd[OUT_DNS6]) : -1;
    /* An init that has stopped reading must not stall the supervisor. */
    return fcntl(ns->control, F_SETFL, O_NONBLOCK) < 0 ? error_errno(err, "cannot set up the socket to init") : 0;
}

static void serve_notification(struct ns_sandbox *ns)
{
    guard_answer(ns->notifications, ns->init, ns->isolate.ended, ns->spec, &ns->broker, ns->isolate.on_other_user);
}

static void on_notification(uv_poll_t *watch, int status, UNUSED int events)
{
    struct ns_sandbox *ns = watch->data;
    /* libuv reports a hang-up as readable, and then receiving would block. */
    struct pollfd ready = { .fd = ns->notifications, .events = POLLIN };
    if (status < 0 || (poll(&ready, 1, 0) > 0 && !(ready.revents & POLLIN)))
        uv_poll_stop(watch);
    else if (ready.revents & POLLIN)
        serve_notification(ns);
}

static void kill_init(struct ns_sandbox *ns)
{
    if (ns->init > 0) {
        sys_pidfd_send_signal(ns->isolate.ended, SIGKILL);
        spawn_wait(ns->init);
    }
    ns->init = 0;
    broker_stop(&ns->broker);
    guard_stop();
    if (ns->cgroup_note >= 0) {
        close_fd(&ns->cgroup_note);
        cgroup_sweep();
    }
}

static void release(struct ns_sandbox *ns)
{
    TABLE_EACH(fd, ns->isolate.listeners.fd)
        close_fd(fd);
    close_fd(&ns->isolate.ended);
    close_fd(&ns->isolate.proc);
    close_fd(&ns->control);
    close_fd(&ns->firewall);
    close_fd(&ns->notifications);
    strv_free(&ns->isolate.shortfalls);
    free(ns);
}

static int ns_start(uv_loop_t *loop, const struct isolate_spec *spec, struct isolate **ret, struct error *err)
{
    struct ns_sandbox *ns = xmalloc(sizeof *ns);
    *ns = (struct ns_sandbox){
        .isolate = { .backend = &ns_backend, .listeners = { { -1, -1, -1, -1 } }, .ended = -1, .proc = -1 },
        .spec = spec,
        .control = -1,
        .firewall = -1,
        .notifications = -1,
        .cgroup_note = -1,
        .brokered = !socket_scope_available(),
    };
    int r = clone_sandbox(ns, err);
    if (r == 0)
        r = cgroup_confine(&spec->limits, ns->init, &ns->cgroup_note, &ns->isolate.shortfalls, err);
    if (r == 0)
        r = await_sandbox(ns, err);
    if (r == 0 && ns->brokered)
        r = broker_start(spec, ns->notifications, ns->init, ns->isolate.ended, &ns->broker, err);
    if (r == 0 && uv_poll_init(loop, &ns->watch, ns->notifications) < 0)
        r = error_set(err, -EIO, "cannot watch the sandbox's system calls");
    if (r < 0) {
        kill_init(ns);
        release(ns);
        return r;
    }
    ns->watch.data = ns;
    uv_poll_start(&ns->watch, UV_READABLE, on_notification);
    *ret = &ns->isolate;
    return 0;
}

static int ns_connect(struct isolate *isolate, struct error *err)
{
    return isolate_open_stream(((struct ns_sandbox *)isolate)->control, err);
}

struct graft {
    pid_t init;
    const char *from, *to; /* without `from`, `to` is made read-only */
};

/* The mounts belong to the outer user namespace, in which no process is left. */
static int graft_inside(void *context, struct error *err)
{
    const struct graft *graft = context;
    AUTO_FREE char *path = xasprintf("/proc/%d/ns/mnt", graft->init);
    AUTO_CLOSE int mounts = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int owner = mounts < 0 ? -1 : ioctl(mounts, NS_GET_USERNS);
    if (owner < 0 || setns(owner, CLONE_NEWUSER) < 0 || setns(mounts, CLONE_NEWNS) < 0)
        return error_errno(err, "cannot enter the sandbox's mounts");
    idmap_borrow_root();
    int r = graft->from ? graft_socket(graft->from, graft->to) : graft_read_only(graft->to);
    return r < 0 ? error_code(err, r, "cannot mount %s in the sandbox", graft->to) : 0;
}

static int ns_graft(struct isolate *isolate, const char *from, const char *to, struct error *err)
{
    return run_forked(graft_inside, &(struct graft){ ((struct ns_sandbox *)isolate)->init, from, to }, err);
}

static int ns_seal(struct isolate *isolate, const char *path, struct error *err)
{
    return ns_graft(isolate, NULL, path, err);
}

static void on_closed(uv_handle_t *watch)
{
    release(watch->data);
}

static int ns_stop(struct isolate *isolate, UNUSED struct error *lost_writes)
{
    struct ns_sandbox *ns = (struct ns_sandbox *)isolate;
    close_fd(&ns->control);
    struct pollfd watch[] = { { .fd = isolate->ended, .events = POLLIN },
                              { .fd = ns->notifications, .events = POLLIN } };
    int64_t deadline = monotonic_ms() + INIT_STOP_GRACE_MS + 500;
    for (int64_t left; !watch[0].revents && (left = deadline - monotonic_ms()) > 0;) {
        if (poll(watch, ARRAY_LEN(watch), (int)left) <= 0)
            continue;
        if (watch[1].revents & POLLIN)
            serve_notification(ns);
        else if (watch[1].revents)
            watch[1].fd = -1;
    }
    kill_init(ns);
    uv_close((uv_handle_t *)&ns->watch, on_closed);
    return 0;
}

const struct isolate_backend ns_backend = {
    .start = ns_start,
    .connect = ns_connect,
    .graft = ns_graft,
    .seal = ns_seal,
    .stop = ns_stop,
};
