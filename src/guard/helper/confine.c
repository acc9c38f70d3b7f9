#include "guard/helper/confine.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "guard/helper/layers.h"
#include "linux/rights.h"

static struct buf compiled;

int confine_files(struct error *err)
{
    if (chdir("/proc/self/fd") < 0 || chroot(".") < 0)
        return error_errno(err, "cannot change the guard's root");
    /* kitbox-monitor must be able to read how much it writes. No process of the sandbox can see it. */
    if (rights_keep(1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER) < 0 ||
        prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, "cannot drop the guard's privileges");
    return 0;
}

/* clang-format off */
static const int allowed_calls[] = {
    SCMP_SYS(brk), SCMP_SYS(chmod), SCMP_SYS(clock_gettime), SCMP_SYS(close), SCMP_SYS(exit), SCMP_SYS(exit_group),
    SCMP_SYS(fchmod), SCMP_SYS(fchmodat), SCMP_SYS(fchown), SCMP_SYS(fdatasync), SCMP_SYS(fstat), SCMP_SYS(fstatfs),
    SCMP_SYS(fsync), SCMP_SYS(ftruncate), SCMP_SYS(futex), SCMP_SYS(getdents64), SCMP_SYS(getegid), SCMP_SYS(geteuid),
    SCMP_SYS(getpid), SCMP_SYS(getrandom), SCMP_SYS(inotify_add_watch), SCMP_SYS(inotify_rm_watch), SCMP_SYS(linkat),
    SCMP_SYS(lseek), SCMP_SYS(madvise), SCMP_SYS(memfd_create), SCMP_SYS(mkdirat), SCMP_SYS(mknodat), SCMP_SYS(mremap),
    SCMP_SYS(munmap), SCMP_SYS(newfstatat), SCMP_SYS(openat), SCMP_SYS(openat2), SCMP_SYS(poll), SCMP_SYS(ppoll),
    SCMP_SYS(pread64), SCMP_SYS(pwrite64), SCMP_SYS(read), SCMP_SYS(readlinkat), SCMP_SYS(renameat),
    SCMP_SYS(renameat2), SCMP_SYS(restart_syscall), SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask),
    SCMP_SYS(sigaltstack), SCMP_SYS(symlinkat), SCMP_SYS(unlinkat), SCMP_SYS(utimensat), SCMP_SYS(write),
    SCMP_SYS(writev),
};
/* clang-format on */

static int add_rules(scmp_filter_ctx filter)
{
    /* Not F_SETOWN, with which a descriptor can signal any process of the user's. */
    static const int commands[] = { F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL };
    static const int mappings[] = { SCMP_SYS(mmap), SCMP_SYS(mprotect) };
    int r = 0;
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(allowed_calls); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0);
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(commands); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1, SCMP_A1(SCMP_CMP_EQ, (unsigned)commands[i]));
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(mappings); i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, mappings[i], 1, SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    return r;
}

int confine_prepare(struct error *err)
{
    AUTO_CLOSE int file = memfd_create("filter", MFD_CLOEXEC);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int r = filter && file >= 0 ? add_rules(filter) : -ENOMEM;
    if (r == 0)
        r = seccomp_export_bpf(filter, file);
    seccomp_release(filter);
    if (r == 0)
        r = read_whole(file, BPF_MAXINSNS * sizeof(struct sock_filter), &compiled);
    return r < 0 ? error_code(err, r, "cannot make the guard's seccomp filter") : 0;
}

int confine_calls(struct error *err)
{
    struct sock_fprog program = { (unsigned short)(compiled.len / sizeof(struct sock_filter)), (void *)compiled.data };
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
        return error_errno(err, "cannot apply the guard's seccomp filter");
    return 0;
}
