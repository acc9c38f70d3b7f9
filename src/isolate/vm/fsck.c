/*
 * A privileged guest writes what it likes to its disks, and e2fsck has had bugs that such bytes can exploit. So it is
 * treated as QEMU is: namespaces of its own, an empty read-only root, no capability, and a system call filter.
 */
#include "isolate/vm/fsck.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/fs.h"
#include "base/idmap.h"
#include "base/message.h"
#include "base/process.h"
#include "base/syscalls.h"
#include "isolate/vm/jail.h"
#include "linux/mounts.h"

#define MEMORY_LIMIT ((rlim_t)4 << 30)

enum {
    TIME_LIMIT_MINUTES = 10,
    REPORT_LIMIT = 1 << 20,
    /* e2fsck's exit status is a sum of flags. */
    STATUS_CORRECTED = 1 | 2,
    STATUS_UNCORRECTED = 4 | 8,
    STATUS_NOT_STARTED = 125,
};

/* clang-format off */
static const unsigned allowed_calls[] = {
    SYS_execveat, SYS_close_range, SYS_fcntl, SYS_dup3, SYS_exit, SYS_exit_group,
    SYS_openat, SYS_close, SYS_read, SYS_pread64, SYS_write, SYS_writev, SYS_pwrite64, SYS_lseek, SYS_fsync,
    SYS_fdatasync, SYS_fallocate, SYS_fadvise64, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_fstatfs, SYS_faccessat,
    SYS_brk, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap, SYS_madvise,
    SYS_futex, SYS_rseq, SYS_set_robust_list, SYS_set_tid_address, SYS_sched_getaffinity, SYS_prlimit64,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_clock_gettime, SYS_gettimeofday, SYS_getrandom,
    SYS_getpid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getrusage, SYS_sysinfo, SYS_uname,
#ifdef __x86_64__
    SYS_arch_prctl, SYS_access, SYS_dup2, SYS_time,
#endif
};
/* clang-format on */

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS)

/* It may make threads, but no process, namespace or socket. ENOSYS makes glibc fall back from clone3() to clone(). */
static int load_filter(struct error *err)
{
    static const struct sock_filter head[] = {
        LOAD(arch),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
        REFUSE,
        LOAD(nr),
    };
    static const struct sock_filter tail[] = {
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
        LOAD(args[0]),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 0, 1),
        ALLOW,
        REFUSE,
    };
    AUTO_BUF struct buf code = { 0 };
    buf_add(&code, head, sizeof head);
    TABLE_EACH(call, allowed_calls) {
        const struct sock_filter rule[] = { BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, *call, 0, 1), ALLOW };
        buf_add(&code, rule, sizeof rule);
    }
    buf_add(&code, tail, sizeof tail);
    struct sock_fprog filter = { (unsigned short)(code.len / sizeof(struct sock_filter)), (void *)code.data };
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
        return error_errno(err, "cannot load a system call filter");
    return 0;
}

static int enter_jail(const struct idmap *map, struct error *err)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return userns_error(negative_errno(), err);
    int r = idmap_become_root(map, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int jail = jail_begin(err);
    if (jail < 0)
        return jail;
    r = jail_add_programs(jail, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int null = mount_copy(AT_FDCWD, "/dev/null", MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY, -1);
    r = jail_add(jail, null, "/dev/null", err);
    if (r < 0)
        return r;
    r = jail_enter(jail, err);
    if (r < 0)
        return r;
    /* A lower limit that is already in force is as good. */
    setrlimit(RLIMIT_DATA, &(struct rlimit){ MEMORY_LIMIT, MEMORY_LIMIT });
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    r = jail_limit(0, err);
    return r < 0 ? r : load_filter(err);
}

/* `channel` brings one byte when the id map is written, and takes the output. */
static __attribute__((noreturn)) void become_checker(const char *path, const char *options, int disk, int channel,
                                                     const struct idmap *map)
{
    struct error err = { 0 };
    char mapped;
    int program = open(path, O_PATH | O_CLOEXEC);
    if (read_exact(channel, &mapped, 1) == 0 && enter_jail(map, &err) == 0)
        jail_exec(program, (const char *const[]){ "e2fsck", options, "/proc/self/fd/3", NULL }, channel, &disk, 1,
                  &err);
    if (err.message)
        write_all(STDERR_FILENO, err.message, strlen(err.message));
    _exit(STATUS_NOT_STARTED);
}

/* Until the checker has ended, which `ended`, its pidfd, tells, and its output is read. */
static int collect_report(int channel, int ended, struct buf *report, struct error *err)
{
    struct pollfd awaited = { channel, POLLIN };
    int64_t deadline = monotonic_ms() + TIME_LIMIT_MINUTES * 60L * 1000;
    for (int64_t left; (left = deadline - monotonic_ms()) > 0;) {
        if (poll(&awaited, 1, (int)left) <= 0)
            continue;
        if (awaited.fd == ended)
            return 0;
        char chunk[4096];
        ssize_t n = TEMP_FAILURE_RETRY(read(channel, chunk, sizeof chunk));
        if (n <= 0)
            awaited.fd = ended;
        else if (report->len < REPORT_LIMIT)
            buf_add(report, chunk, (size_t)n);
    }
    return error_set(err, -ETIMEDOUT, "e2fsck has not finished within the limit of %d minutes", TIME_LIMIT_MINUTES);
}

static int judge(int status, struct error *err)
{
    if (status & ~(STATUS_CORRECTED | STATUS_UNCORRECTED))
        return error_set(err, -EIO, "e2fsck has failed with status %d", status);
    if (status & STATUS_UNCORRECTED)
        return FSCK_DAMAGED;
    return status == 0 ? FSCK_CLEAN : FSCK_REPAIRED;
}

static int run_confined(const char *program, const char *options, int disk, const struct idmap *map, struct buf *report,
                        struct error *err)
{
    AUTO_CLOSE int ours = -1, theirs = -1;
    int r = make_socket_pair(&ours, &theirs, err);
    if (r < 0)
        return r;
    unsigned long flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;
    AUTO_CLOSE int ended = -1;
    pid_t pid = (pid_t)syscall(SYS_clone, flags | CLONE_PIDFD | SIGCHLD, NULL, &ended, NULL, NULL);
    if (pid < 0)
        return userns_error(negative_errno(), err);
    if (pid == 0) {
        close_fd(&ours);
        dup2(theirs, STDERR_FILENO);
        become_checker(program, options, disk, theirs, map);
    }
    close_fd(&theirs);

    r = idmap_apply(map, pid, err);
    if (r >= 0) {
        send_with_fds(ours, "m", 1, NULL);
        r = collect_report(ours, ended, report, err);
    }
    if (r < 0)
        kill(pid, SIGKILL);
    int status = spawn_wait(pid);
    return r < 0 ? r : judge(status, err);
}

int fsck_run(const char *program, const char *options, int disk, struct buf *report, struct error *err)
{
    struct idmap map;
    idmap_for_host(0, 0, &map);
    if (map.kind != IDMAP_SHIFTED) {
        map.kind = IDMAP_SINGLE;
        return run_confined(program, options, disk, &map, report, err);
    }
    /* It must not run as the host's root, and it opens the disk anew, so that is its own meanwhile. */
    if (fchown(disk, map.uid.base, (gid_t)-1) < 0)
        return error_errno(err, "cannot hand it to e2fsck");
    int r = run_confined(program, options, disk, &map, report, err);
    if (fchown(disk, map.uid.own, (gid_t)-1) < 0 && r >= 0)
        return error_errno(err, "cannot take it back from e2fsck");
    return r;
}
