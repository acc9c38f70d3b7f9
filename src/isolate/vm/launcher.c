#include "isolate/vm/launcher.h"

#include <linux/if_tun.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fs.h"
#include "base/message.h"
#include "base/syscalls.h"
#include "isolate/ns/network.h"
#include "isolate/vm/exports.h"
#include "isolate/vm/jail.h"
#include "isolate/vm/qemu.h"
#include "linux/mounts.h"
#include "linux/oom_score.h"
#include "wire/keeper.h"

#define TAP "guest"

static int build_network(struct machine *machine, int control, struct error *err)
{
    struct ifreq link = { .ifr_name = TAP, .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR };
    machine->fd[FD_TAP] = open(HOST_TUN, O_RDWR | O_CLOEXEC);
    if (machine->fd[FD_TAP] < 0 || ioctl(machine->fd[FD_TAP], TUNSETIFF, &link) < 0)
        return error_errno(err, "cannot make the VM's network device");
    struct net_listeners listeners;
    int firewall = -1;
    int r = network_build_gateway(TAP, &listeners, &firewall, err);
    if (r < 0)
        return r;
    /* The supervisor gets only one message from us, so this PID namespace's /proc goes along with the listeners. */
    int proc = mount_new("proc", NULL, MOUNT_INERT | MOUNT_ATTR_NOEXEC);
    if (proc < 0)
        return error_code(err, proc, "cannot mount /proc for the VM's programs");
    const int *fd = listeners.fd;
    AUTO_FDS struct message_fds fds = { { firewall, proc, fd[NET_TCP4], fd[NET_DNS4], fd[NET_TCP6], fd[NET_DNS6] },
                                        fd[NET_TCP6] < 0 ? 4 : 6 };
    AUTO_JSON json_t *done = json_object();
    r = message_send(control, done, &fds);
    return r < 0 ? error_code(err, r, "the supervisor is gone") : 0;
}

/* Returns 0 in the child, which has a mount namespace of its own. */
static pid_t fork_with_own_mounts(struct error *err)
{
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "cannot start the VM's programs");
    if (pid > 0)
        return pid;
    oom_score_set(AT_FDCWD, "/proc/self", OOM_SCORE_WORKLOAD);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (unshare(CLONE_NEWNS) < 0)
        _exit(1);
    return 0;
}

/* Ends a child. Its message goes to the VM's console, where the keeper looks for the cause of a failure. */
static __attribute__((noreturn)) void fail(const struct machine *machine, const struct error *err)
{
    dup2(machine->fd[FD_CONSOLE], STDERR_FILENO);
    error_print(err);
    _exit(1);
}

/*
 * virtiofsd takes a listening socket and not a connected one, so QEMU's end is connected here before it starts. The
 * kernel picks an abstract address, which exists only in this network namespace.
 */
static int start_server(struct machine *machine, enum export_kind kind, struct error *err)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    socklen_t len = sizeof address;
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    machine->fd[FD_EXPORTS + kind] = client;
    if (listener < 0 || client < 0 || bind(listener, (struct sockaddr *)&address, sizeof(sa_family_t)) < 0 ||
        listen(listener, 1) < 0 || getsockname(listener, (struct sockaddr *)&address, &len) < 0 ||
        connect(client, (struct sockaddr *)&address, len) < 0)
        return error_errno(err, "cannot make a socket for the VM's files");
    pid_t pid = fork_with_own_mounts(err);
    if (pid < 0)
        return pid;
    if (pid == 0 && exports_serve(machine, kind, listener, err) < 0)
        fail(machine, err);
    return 0;
}

/* `ours` gets the keeper's ends. */
static int make_channels(struct machine *machine, int *ours, struct error *err)
{
    int *const theirs[] = { &machine->fd[FD_CHANNEL], &machine->fd[FD_CONSOLE], &machine->fd[FD_MONITOR],
                            &machine->watch_stream };
    TABLE_EACH(end, theirs) {
        int pair[2];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
            return error_errno(err, "cannot make the VM's channels");
        *ours++ = pair[0];
        **end = pair[1];
    }
    return 0;
}

static int start_programs(struct machine *machine, struct error *err)
{
    for (enum export_kind kind = 0; kind < EXPORT_KIND_COUNT; kind++) {
        if (!exports_tag(machine->spec, kind))
            continue;
        int r = start_server(machine, kind, err);
        if (r < 0)
            return r;
    }
    pid_t pid = fork_with_own_mounts(err);
    if (pid < 0)
        return pid;
    if (pid == 0 && qemu_run(machine, err) < 0)
        fail(machine, err);
    return 0;
}

/* SIGCHLD is blocked before the first child starts, so that the keeper, which reads it from a signalfd, misses none. */
static void reset_signals(void)
{
    for (int signal_number = 1; signal_number < NSIG; signal_number++)
        signal(signal_number, SIG_DFL);
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_SETMASK, &children, NULL);
}

static int prepare_sources(struct machine *machine, struct error *err)
{
    const struct isolate_spec *spec = machine->spec;
    /* With shifted ids they were opened before this process entered its user namespace. */
    if (spec->map.kind != IDMAP_SHIFTED) {
        int r = sources_open(spec, &machine->sources, err);
        if (r < 0)
            return r;
    }
    return sources_cover(spec, &machine->sources, err);
}

static int enter_empty_root(struct error *err)
{
    AUTO_CLOSE int jail = jail_begin(err);
    if (jail < 0)
        return jail;
    int r = jail_enter(jail, err);
    if (r < 0)
        return r;
    return jail_limit(0, err);
}

/* Returns only on failure. */
static int become_keeper(const struct machine *machine, const int *fds, size_t fd_count, struct error *err)
{
    /*
     * Each child copies this namespace's mounts when it first runs, which may not have happened yet. So they are left
     * as they are, and the keeper's root is changed in a copy.
     */
    if (unshare(CLONE_NEWNS) < 0)
        return error_errno(err, "cannot make a mount namespace");
    int r = idmap_become_root(&machine->spec->map, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    r = enter_empty_root(err);
    if (r < 0)
        return r;
    /* This comes last, because a change of credentials clears it. If the supervisor is gone, the keeper sees EOF. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return jail_exec(machine->sources.init, (const char *const[]){ KEEPER_NAME, NULL }, null, fds, fd_count, err);
}

int launcher_run(struct machine *machine, int control, struct error *err)
{
    reset_signals();
    umask(022);
    /* The supervisor sends one byte when it has written our id maps. */
    char mapped;
    if (setsid() < 0 || read_exact(control, &mapped, 1) < 0)
        _exit(1);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return userns_error(negative_errno(), err);

    int r = prepare_sources(machine, err);
    if (r < 0)
        return r;
    r = build_network(machine, control, err);
    if (r < 0)
        return r;
    int fds[KEEPER_FD_END - INIT_CONTROL_FD] = { control };
    r = make_channels(machine, fds + 1, err);
    if (r < 0)
        return r;
    r = start_programs(machine, err);
    if (r < 0)
        return r;
    return become_keeper(machine, fds, ARRAY_LEN(fds), err);
}
