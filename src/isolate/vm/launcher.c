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
    /* The supervisor is answered once, so the list of our processes goes along. */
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
static pid_t fork_apart(struct error *err)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? error_errno(err, "cannot start the VM's programs") : pid;
    oom_score_set(AT_FDCWD, "/proc/self", OOM_SCORE_WORKLOAD);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (unshare(CLONE_NEWNS) < 0)
        _exit(1);
    return 0;
}

/* The keeper reads the console. */
static __attribute__((noreturn)) void fail(const struct machine *machine, const struct error *err)
{
    dup2(machine->fd[FD_CONSOLE], STDERR_FILENO);
    error_print(err);
    _exit(1);
}

/* virtiofsd wants to accept its one client. The address exists only in this network namespace. */
static int start_server(struct machine *machine, enum export_kind kind, struct error *err)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    socklen_t len = sizeof address;
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int client = machine->fd[FD_EXPORTS + kind] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || client < 0 || bind(listener, (struct sockaddr *)&address, sizeof(sa_family_t)) < 0 ||
        listen(listener, 1) < 0 || getsockname(listener, (struct sockaddr *)&address, &len) < 0 ||
        connect(client, (struct sockaddr *)&address, len) < 0)
        return error_errno(err, "cannot make a socket for the VM's files");
    pid_t pid = fork_apart(err);
    if (pid == 0 && exports_serve(machine, kind, listener, err) < 0)
        fail(machine, err);
    return MIN(pid, 0);
}

/* `ours` gets the keeper's ends. */
static int start_programs(struct machine *machine, int *ours, struct error *err)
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
    int r = 0;
    for (enum export_kind kind = 0; r >= 0 && kind < EXPORT_KIND_COUNT; kind++)
        r = exports_tag(machine->spec, kind) ? start_server(machine, kind, err) : 0;
    pid_t pid = r < 0 ? r : fork_apart(err);
    if (pid == 0 && qemu_run(machine, err) < 0)
        fail(machine, err);
    return MIN(pid, 0);
}

int launcher_run(struct machine *machine, int control, struct error *err)
{
    for (int signal_number = 1; signal_number < NSIG; signal_number++)
        signal(signal_number, SIG_DFL);
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_SETMASK, &children, NULL);
    umask(022);
    char mapped;
    if (setsid() < 0 || read_exact(control, &mapped, 1) < 0)
        _exit(1);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return userns_error(negative_errno(), err);

    const struct isolate_spec *spec = machine->spec;
    int fds[KEEPER_FD_END - INIT_CONTROL_FD] = { control };
    int r = spec->map.kind == IDMAP_SHIFTED ? 0 : sources_open(spec, &machine->sources, err);
    if (r >= 0)
        r = sources_cover(spec, &machine->sources, err);
    if (r >= 0)
        r = build_network(machine, control, err);
    if (r >= 0)
        r = start_programs(machine, fds + 1, err);
    /* The children copy this namespace's mounts when they get to it, so it is left as it is. */
    if (r >= 0 && unshare(CLONE_NEWNS) < 0)
        r = error_errno(err, "cannot make a mount namespace");
    if (r >= 0)
        r = idmap_become_root(&spec->map, err);
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    AUTO_CLOSE int jail = r < 0 ? r : jail_begin(err);
    r = jail < 0 ? jail : jail_enter(jail, err) ?: jail_limit(0, err);
    /* Last, because a change of credentials clears it. If the supervisor is gone already, the keeper sees EOF. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return r < 0 ? r
                 : jail_exec(machine->sources.init, (const char *const[]){ KEEPER_NAME, NULL }, null, fds,
                             ARRAY_LEN(fds), err);
}
