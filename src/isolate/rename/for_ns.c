#include "isolate/rename/for_ns.h"

#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/syscalls.h"
#include "isolate/ns/caller.h"
#include "isolate/rename/calls.h"

enum {
    QUEUE_BYTES = 1 << 20,
    STOP_GRACE_MS = 10000,
};

static pid_t child; /* 0 for none. It leads a process group, with its workers */
static int queue = -1;

bool ns_renames_are_held(const struct isolate_spec *spec)
{
    return spec->frozen.len > 0 || isolate_spec_has_view(spec);
}

/* The mounts belong to the outer user namespace. In them, a link in a caller's path cannot lead to the host's files. */
static bool enter_mounts(int proc, pid_t init)
{
    AUTO_FREE char *path = xasprintf("%d/ns/mnt", init);
    AUTO_CLOSE int mounts = openat(proc, path, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int owner = mounts < 0 ? -1 : ioctl(mounts, NS_GET_USERNS);
    return owner >= 0 && setns(owner, CLONE_NEWUSER) == 0 && setns(mounts, CLONE_NEWNS) == 0;
}

static __attribute__((noreturn)) void serve(int notifications, int calls, pid_t init)
{
    setpgid(0, 0);
    struct renames renames = { .notifications = notifications, .proc = open_dir_at(AT_FDCWD, "/proc") };
    renames_begin(&renames, calls);
    bool is_inside = enter_mounts(renames.proc, init);
    for (struct seccomp_notif held; read_exact(calls, &held, sizeof held) == 0;) {
        if (is_inside)
            renames_answer(&renames, &held);
        else
            caller_continue(notifications, &held);
    }
    renames_end(&renames);
    _exit(0);
}

static void start_child(int notifications, pid_t init)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    AUTO_CLOSE int theirs = ends[0], ours = ends[1];
    fcntl(ours, F_SETFL, O_NONBLOCK);
    fcntl(ours, F_SETPIPE_SZ, QUEUE_BYTES);
    pid_t pid = fork();
    if (pid == 0)
        serve(notifications, theirs, init);
    if (pid < 0)
        return;
    setpgid(pid, pid);
    child = pid;
    queue = take_fd(&ours);
}

bool ns_renames_take(int notifications, const struct seccomp_notif *held, pid_t init)
{
    if (!renames_is_call(held->data.nr))
        return false;
    if (child > 0 && waitpid(child, NULL, WNOHANG) != 0) {
        close_fd(&queue);
        child = 0;
    }
    if (child == 0)
        start_child(notifications, init);
    if (child == 0 || write(queue, held, sizeof *held) < 0)
        caller_continue(notifications, held);
    return true;
}

/* A worker whose caller is gone finishes the one folder whose entries it is moving. A kill would leave that divided. */
void ns_renames_stop(void)
{
    if (child == 0)
        return;
    close_fd(&queue);
    AUTO_CLOSE int ended = sys_pidfd_open(child);
    if (ended >= 0)
        wait_until_readable(ended, monotonic_ms() + STOP_GRACE_MS);
    kill(-child, SIGKILL);
    spawn_wait(child);
    child = 0;
}
