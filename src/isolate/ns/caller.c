#include "isolate/ns/caller.h"

#include <grp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "base/account.h"
#include "base/alloc.h"
#include "base/fs.h"
#include "base/syscalls.h"
#include "linux/rights.h"

enum {
    STATUS_LIMIT = 1 << 20,
    PIDFD_OF_THREAD = O_EXCL, /* PIDFD_THREAD, from Linux 6.9 on */
    FILE_RIGHTS = 1 << CAP_CHOWN | 1 << CAP_DAC_OVERRIDE | 1 << CAP_FOWNER | 1 << CAP_FSETID,
};

int caller_open(const struct seccomp_notif *held)
{
    AUTO_FREE char *path = xasprintf("/proc/%u", held->pid);
    return open_dir_at(AT_FDCWD, path);
}

bool caller_waits(int notifications, const struct seccomp_notif *held)
{
    return TEMP_FAILURE_RETRY(ioctl(notifications, SECCOMP_IOCTL_NOTIF_ID_VALID, &held->id)) == 0;
}

static struct iovec remote(uint64_t address, size_t len)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the address is another process's */
    return (struct iovec){ (void *)(uintptr_t)address, len };
}

int caller_read(const struct seccomp_notif *held, uint64_t address, void *data, size_t len)
{
    struct iovec ours = { data, len }, theirs = remote(address, len);
    return process_vm_readv((pid_t)held->pid, &ours, 1, &theirs, 1, 0) == (ssize_t)len ? 0 : -EFAULT;
}

int caller_read_path(const struct seccomp_notif *held, uint64_t address, char path[static PATH_MAX])
{
    /* The read ends early at an unmapped page, which may well lie beyond the string's end. */
    struct iovec ours = { path, PATH_MAX }, theirs = remote(address, PATH_MAX);
    ssize_t n = process_vm_readv((pid_t)held->pid, &ours, 1, &theirs, 1, 0);
    if (n < 0)
        return -EFAULT;
    if (!memchr(path, '\0', (size_t)n))
        return -ENAMETOOLONG;
    return path[0] ? 0 : -ENOENT;
}

int caller_write(const struct seccomp_notif *held, uint64_t address, const void *data, size_t len)
{
    struct iovec ours = { (void *)data, len }, theirs = remote(address, len);
    return process_vm_writev((pid_t)held->pid, &ours, 1, &theirs, 1, 0) == (ssize_t)len ? 0 : -EFAULT;
}

/* Reads the numbers of one line of /proc/PID/status. */
static size_t status_numbers(const char *status, const char *label, gid_t numbers[static ACCOUNT_MAX_GROUPS])
{
    const char *at = strstr(status, label);
    size_t count = 0;
    for (at = at ? at + strlen(label) : "\n"; count < ACCOUNT_MAX_GROUPS && at[strspn(at, " \t")] != '\n';) {
        char *end;
        numbers[count++] = (gid_t)strtoul(at, &end, 10);
        at = end;
    }
    return count;
}

/* The last number of such a line, or 0. */
static pid_t status_pid(int process, const char *label)
{
    AUTO_BUF struct buf status = { 0 };
    gid_t numbers[ACCOUNT_MAX_GROUPS];
    if (read_file_at(process, "status", STATUS_LIMIT, &status) < 0)
        return 0;
    size_t count = status_numbers(buf_str(&status), label, numbers);
    return count > 0 ? (pid_t)numbers[count - 1] : 0;
}

pid_t caller_inner_pid(int process)
{
    return status_pid(process, "\nNStgid:");
}

/* Only a signal turns its interruptible sleep into a killable one. The masks would not tell which thread has got it. */
bool caller_is_signalled(int process)
{
    AUTO_BUF struct buf status = { 0 };
    return read_file_at(process, "status", STATUS_LIMIT, &status) >= 0 && strstr(buf_str(&status), "\nState:\tD");
}

/* Without CAP_SYS_ADMIN, which no caller has, Landlock takes rules only from a process that has set no-new-privs. */
bool caller_may_be_confined(int process)
{
    AUTO_BUF struct buf status = { 0 };
    return read_file_at(process, "status", STATUS_LIMIT, &status) < 0 || !strstr(buf_str(&status), "\nNoNewPrivs:\t0");
}

int caller_take_fd(const struct seccomp_notif *held, int process, int fd)
{
    /* Older kernels have a pidfd only for a process's first thread, whose descriptors the others share. */
    AUTO_CLOSE int pidfd = sys_pidfd_open((pid_t)held->pid);
    if (pidfd < 0)
        pidfd = (int)syscall(SYS_pidfd_open, held->pid, PIDFD_OF_THREAD);
    if (pidfd < 0)
        pidfd = sys_pidfd_open(status_pid(process, "\nTgid:"));
    int copy = pidfd < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, pidfd, fd, 0);
    return copy < 0 ? negative_errno() : copy;
}

int caller_become(int process, uint32_t extra_rights)
{
    enum {
        FILESYSTEM_ID = 3
    };
    AUTO_BUF struct buf status = { 0 };
    gid_t uids[ACCOUNT_MAX_GROUPS], gids[ACCOUNT_MAX_GROUPS], groups[ACCOUNT_MAX_GROUPS];
    AUTO_CLOSE int root = open_dir_at(process, "root");
    if (root < 0 || read_file_at(process, "status", STATUS_LIMIT, &status) < 0 ||
        status_numbers(buf_str(&status), "\nUid:", uids) <= FILESYSTEM_ID ||
        status_numbers(buf_str(&status), "\nGid:", gids) <= FILESYSTEM_ID)
        return -EPERM;

    /* Where only one id is mapped, groups cannot be changed, and are the caller's already. */
    uid_t uid = uids[FILESYSTEM_ID];
    gid_t gid = gids[FILESYSTEM_ID];
    if ((setgroups(status_numbers(buf_str(&status), "\nGroups:", groups), groups) < 0 && errno != EPERM) ||
        fchdir(root) < 0 || chroot(".") < 0 || prctl(PR_SET_KEEPCAPS, 1) < 0 || setresgid(gid, gid, gid) < 0 ||
        setresuid(uid, uid, uid) < 0)
        return -EPERM;

    const char *effective = strstr(buf_str(&status), "\nCapEff:");
    uint32_t rights = effective ? (uint32_t)strtoull(strchr(effective, ':') + 1, NULL, 16) & FILE_RIGHTS : 0;
    return rights_keep(rights | extra_rights) < 0 ? -EPERM : 0;
}

static void send_answer(int notifications, struct seccomp_notif_resp answer)
{
    /* This fails if a signal has ended the call, and then nobody needs the answer. */
    (void)TEMP_FAILURE_RETRY(ioctl(notifications, SECCOMP_IOCTL_NOTIF_SEND, &answer));
}

void caller_answer(int notifications, const struct seccomp_notif *held, int64_t result)
{
    send_answer(notifications,
                (struct seccomp_notif_resp){ .id = held->id, .val = MAX(result, 0), .error = (int)MIN(result, 0) });
}

void caller_continue(int notifications, const struct seccomp_notif *held)
{
    send_answer(notifications,
                (struct seccomp_notif_resp){ .id = held->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE });
}

int caller_give_fd(int notifications, const struct seccomp_notif *held, int fd, uint32_t flags, int number,
                   bool close_on_exec)
{
    struct seccomp_notif_addfd gift = {
        .id = held->id,
        .flags = flags,
        .srcfd = (uint32_t)fd,
        .newfd = (uint32_t)number,
        .newfd_flags = close_on_exec ? O_CLOEXEC : 0,
    };
    int given = ioctl(notifications, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
    return given < 0 ? negative_errno() : given;
}
