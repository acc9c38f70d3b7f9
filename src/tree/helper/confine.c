#include "tree/helper/confine.h"

#include <linux/landlock.h>
#include <linux/securebits.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "linux/rights.h"

enum {
    FIRST_RIGHTS = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1,
    /* To link or move a file to another folder. It came with Landlock's second version, and older headers lack it. */
    RIGHT_TO_MOVE = 1 << 13,
    READING = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    WRITING = LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_DIR |
              LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |
              RIGHT_TO_MOVE,
};

/*
 * A sandbox can close a file to its own owner. In a user namespace the owner may read it all the same. Where there can
 * be none, such a file is left out and named.
 */
static void gain_rights_over_own_files(void)
{
    AUTO_FREE char *uid_line = xasprintf("%u %u 1", geteuid(), geteuid());
    AUTO_FREE char *gid_line = xasprintf("%u %u 1", getegid(), getegid());
    if (unshare(CLONE_NEWUSER) < 0)
        return;
    write_text_at(AT_FDCWD, "/proc/self/setgroups", "deny");
    write_text_at(AT_FDCWD, "/proc/self/uid_map", uid_line);
    write_text_at(AT_FDCWD, "/proc/self/gid_map", gid_line);
    rights_keep(1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER);
}

/* Root writes under the ids of a folder's owner, and must still reach the store. */
static int keep_rights_over_files(struct error *err)
{
    uint32_t rights = 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_CHOWN | 1U << CAP_FSETID |
                      1U << CAP_SETUID | 1U << CAP_SETGID;
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0 || rights_keep(rights) < 0)
        return error_errno(err, "cannot drop privileges");
    return 0;
}

static int restrict_files(const struct reachable_folder *folders, size_t count, struct error *err)
{
    /* The first version refuses every move between folders. Without Landlock, only openat2() keeps us in the folders. */
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version == 1 || (version < 0 && (errno == ENOSYS || errno == EOPNOTSUPP)))
        return 0;
    struct landlock_ruleset_attr attributes = { .handled_access_fs = FIRST_RIGHTS | RIGHT_TO_MOVE };
    AUTO_CLOSE int ruleset = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    if (ruleset < 0)
        return error_errno(err, "cannot make Landlock's rules");
    for (const struct reachable_folder *folder = folders; folder < folders + count; folder++) {
        struct landlock_path_beneath_attr rule = { .allowed_access = folder->is_writable ? READING | WRITING : READING,
                                                   .parent_fd = folder->fd };
        if (folder->fd >= 0 && syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
            return error_errno(err, "cannot make Landlock's rules");
    }
    return syscall(SYS_landlock_restrict_self, ruleset, 0) < 0 ? error_errno(err, "cannot apply Landlock's rules") : 0;
}

/* clang-format off */
static const int allowed_calls[] = {
    /* Memory, threads and time. */
    SCMP_SYS(brk), SCMP_SYS(clock_gettime), SCMP_SYS(exit), SCMP_SYS(exit_group), SCMP_SYS(futex), SCMP_SYS(getpid),
    SCMP_SYS(getppid), SCMP_SYS(getrandom), SCMP_SYS(gettid), SCMP_SYS(madvise), SCMP_SYS(mremap), SCMP_SYS(munmap),
    SCMP_SYS(restart_syscall), SCMP_SYS(rseq), SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask),
    SCMP_SYS(sched_getaffinity), SCMP_SYS(sched_yield), SCMP_SYS(set_robust_list), SCMP_SYS(sigaltstack),
    /* Open files. */
    SCMP_SYS(close), SCMP_SYS(fchmod), SCMP_SYS(fcntl), SCMP_SYS(flock), SCMP_SYS(fsetxattr), SCMP_SYS(fstat),
    SCMP_SYS(fstatfs), SCMP_SYS(fsync), SCMP_SYS(getdents64), SCMP_SYS(lseek), SCMP_SYS(pread64), SCMP_SYS(pwrite64),
    SCMP_SYS(read), SCMP_SYS(sendfile), SCMP_SYS(sendmsg), SCMP_SYS(sendto), SCMP_SYS(syncfs), SCMP_SYS(write),
    /* Names. */
    SCMP_SYS(fchownat), SCMP_SYS(linkat), SCMP_SYS(mkdirat), SCMP_SYS(newfstatat), SCMP_SYS(openat), SCMP_SYS(openat2),
    SCMP_SYS(readlinkat), SCMP_SYS(renameat), SCMP_SYS(renameat2), SCMP_SYS(setfsgid), SCMP_SYS(setfsuid),
    SCMP_SYS(symlinkat), SCMP_SYS(unlinkat), SCMP_SYS(utimensat),
};
/* clang-format on */

static int load_filter(scmp_filter_ctx filter)
{
    const struct {
        int call;
        struct scmp_arg_cmp condition;
    } conditional_calls[] = {
        { SCMP_SYS(mmap), { 2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0 } },
        { SCMP_SYS(mprotect), { 2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0 } },
        { SCMP_SYS(clone), { 0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD } },
        { SCMP_SYS(prctl), { 0, SCMP_CMP_EQ, PR_SET_PDEATHSIG } },
    };
    TABLE_EACH(call, allowed_calls) {
        int r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, *call, 0);
        if (r < 0)
            return r;
    }
    TABLE_EACH(row, conditional_calls) {
        int r = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, row->call, 1, &row->condition);
        if (r < 0)
            return r;
    }
    return seccomp_load(filter);
}

/* Other calls fail and do not kill: the C library tries newer ones first, and does without. */
static int restrict_calls(struct error *err)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int r = filter ? load_filter(filter) : -ENOMEM;
    seccomp_release(filter);
    return r < 0 ? error_code(err, r, "cannot apply the seccomp filter") : 0;
}

int confine_to_folders(const struct reachable_folder *folders, size_t count, struct error *err)
{
    int r = 0;
    if (geteuid() == 0)
        r = keep_rights_over_files(err);
    else
        gain_rights_over_own_files();
    if (r < 0)
        return r;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, "cannot drop privileges");
    r = restrict_files(folders, count, err);
    return r < 0 ? r : restrict_calls(err);
}
