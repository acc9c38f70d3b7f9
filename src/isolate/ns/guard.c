/*
 * A workspace is mounted nosuid inside, but not on the host, so a set-id file made there would hand the host
 * user's rights to anyone who can run it. Yet packages must be able to install such files in the sandbox's
 * own root.
 *
 * So the filter holds every chmod that asks for a set-id bit, and we make the call ourselves. Letting the
 * kernel go on after a check would not do, as the caller can change the path meanwhile. A child takes on the
 * caller's user namespace, root and ids, so that the kernel's own permission checks apply, opens the file
 * once, and judges that.
 */
#include "isolate/ns/guard.h"

#include <limits.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/process.h"
#include "isolate/ns/allocate.h"
#include "isolate/ns/caller.h"
#include "isolate/rename/for_ns.h"

enum {
    MAX_WORKERS = 256
};

static pid_t workers[MAX_WORKERS]; /* 0 for a free place */

struct chmod_call {
    int fd; /* the file, or the folder that `path` starts from */
    char path[PATH_MAX];
    mode_t mode;
};

static int decode(const struct seccomp_notif *held, struct chmod_call *call)
{
    const __u64 *args = held->data.args;
    if (held->data.nr == SYS_fchmod) {
        *call = (struct chmod_call){ .fd = (int)args[0], .mode = (mode_t)args[1] };
        return call->fd < 0 ? -EBADF : 0;
    }
    call->fd = held->data.nr == SYS_fchmodat ? (int)*args++ : AT_FDCWD;
    call->mode = (mode_t)args[1];
    int r = caller_read_path(held, args[0], call->path);

    /* This is how glibc changes a file without following links, and "self" would be us. */
    const char *number = r < 0 ? NULL : after_prefix(call->path, "/proc/self/fd/");
    uint64_t fd;
    if (number && slice_to_uint(slice_of(number), INT_MAX, &fd))
        *call = (struct chmod_call){ .fd = (int)fd, .mode = call->mode };
    return r;
}

static int change_mode(int proc, int file, mode_t mode)
{
    struct stat st;
    struct statvfs mount;
    if (fstat(file, &st) < 0 || fstatvfs(file, &mount) < 0)
        return negative_errno();
    /* The sandbox's own root is its one mount without nosuid. On a folder, the bits grant nothing. */
    if ((mount.f_flag & ST_NOSUID) && !S_ISDIR(st.st_mode))
        return -EPERM;
    AUTO_FREE char *path = xasprintf("self/fd/%d", file);
    return fchmodat(proc, path, mode, 0) < 0 ? negative_errno() : 0;
}

static int chmod_as_caller(int notifications, const struct seccomp_notif *held, int init)
{
    AUTO_CLOSE int proc = open_dir_at(AT_FDCWD, "/proc");
    if (proc < 0 || setns(init, CLONE_NEWUSER) < 0)
        return -EPERM;
    AUTO_CLOSE int process = caller_open(held);
    struct chmod_call call = { 0 };
    int r = process < 0 ? -EPERM : decode(held, &call);
    if (r < 0)
        return r;
    /* If the call is still waiting, the pid that we used was its caller's. */
    if (!caller_waits(notifications, held))
        return -EPERM;

    AUTO_FREE char *name = call.fd == AT_FDCWD || call.path[0] == '/' ? xstrdup("cwd") : xasprintf("fd/%d", call.fd);
    AUTO_CLOSE int start = openat(process, name, O_PATH | O_CLOEXEC);
    r = start < 0 ? -EBADF : caller_become(process, 0);
    if (r < 0)
        return r;
    AUTO_CLOSE int file = call.path[0] ? openat(start, call.path, O_PATH | O_CLOEXEC) : take_fd(&start);
    return file < 0 ? negative_errno() : change_mode(proc, file, call.mode);
}

/* Returns a free place for a worker, or null. */
static pid_t *reap_workers(void)
{
    pid_t *vacant = NULL;
    TABLE_EACH(worker, workers) {
        if (*worker > 0 && waitpid(*worker, NULL, WNOHANG) != 0)
            *worker = 0;
        if (*worker == 0)
            vacant = worker;
    }
    return vacant;
}

/* A copy of a client's or a port's socket would keep it open for as long as the call takes. */
static __attribute__((noreturn)) void work(int notifications, const struct seccomp_notif *held, int init,
                                           const struct isolate_spec *spec)
{
    signal(SIGTERM, SIG_DFL);
    unsigned low = (unsigned)MIN(notifications, init), high = (unsigned)MAX(notifications, init);
    close_range(STDERR_FILENO + 1, low - 1, 0);
    close_range(low + 1, high - 1, 0);
    close_range(high + 1, ~0U, 0);
    if (held->data.nr == SYS_fallocate)
        allocate_answer(notifications, held, init, spec);
    else
        caller_answer(notifications, held, chmod_as_caller(notifications, held, init));
    _exit(0);
}

/* The file may lie on a disk that is slow or frozen, so nobody waits for the worker. */
static void start_worker(int notifications, const struct seccomp_notif *held, int init, const struct isolate_spec *spec)
{
    pid_t *place = reap_workers();
    pid_t pid = place ? fork() : -1;
    if (pid == 0)
        work(notifications, held, init, spec);
    if (pid > 0)
        *place = pid;
    else
        caller_answer(notifications, held, held->data.nr == SYS_fallocate ? -EOPNOTSUPP : -EAGAIN);
}

void guard_answer(int notifications, pid_t init_pid, int init, const struct isolate_spec *spec,
                  const struct broker *broker, void (*on_other_user)(void))
{
    struct seccomp_notif held = { 0 };
    if (ioctl(notifications, SECCOMP_IOCTL_NOTIF_RECV, &held) < 0 || broker_take(broker, notifications, &held) ||
        ns_renames_take(notifications, &held, init_pid))
        return;
    if (held.data.nr != SYS_setuid && held.data.nr != SYS_setreuid && held.data.nr != SYS_setresuid) {
        start_worker(notifications, &held, init, spec);
        return;
    }
    if (on_other_user && (held.data.args[0] == 0 || held.data.args[0] != spec->map.uid.user))
        on_other_user();
    caller_continue(notifications, &held);
}

void guard_stop(void)
{
    ns_renames_stop();
    TABLE_EACH(worker, workers) {
        if (*worker > 0 && kill(*worker, SIGKILL) == 0)
            spawn_wait(*worker);
        *worker = 0;
    }
}
