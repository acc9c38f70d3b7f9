#include "linux/confine.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "base/idmap.h"
#include "linux/rights.h"

#ifdef __SANITIZE_ADDRESS__
#define MAX_DATA_BYTES RLIM_INFINITY /* the shadow memory counts */
#else
#define MAX_DATA_BYTES ((rlim_t)2 << 30)
#endif

enum {
    /* Every right of Landlock's first version. Later ones cover calls that seccomp refuses anyway. */
    FIRST_RIGHTS = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1,
    /* To move a file to another folder. It came with the second version, and older headers lack it. */
    RIGHT_TO_MOVE = 1 << 13,
    FOLDER_RIGHTS = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_READ_DIR |
                    LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |
                    LANDLOCK_ACCESS_FS_REMOVE_DIR | RIGHT_TO_MOVE,
};

/* A user namespace gives the right to chroot(), which is given up again with all others. */
static int enter_root(int root, struct error *err)
{
    struct idmap own = { .kind = IDMAP_SINGLE, .uid.own = geteuid(), .gid.own = getegid() };
    int r = idmap_enter(&own, err);
    if (r < 0)
        return r;
    if (fchdir(root) < 0 || chroot(".") < 0)
        return userns_error(negative_errno(), err);
    /* A lower limit that is already in force is as good. */
    setrlimit(RLIMIT_DATA, &(struct rlimit){ MAX_DATA_BYTES, MAX_DATA_BYTES });
    if (rights_keep(0) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, "cannot drop privileges");
    return 0;
}

static int restrict_files(int root, struct confinement_rights rights, struct error *err)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < 0 && (errno == ENOSYS || errno == EOPNOTSUPP))
        return 0;
    /* The first version refuses every move between folders, so there the root folder has to be enough. */
    if (version == 1 && rights.writes_folder)
        return 0;

    struct landlock_ruleset_attr attributes = { .handled_access_fs = FIRST_RIGHTS };
    if (rights.writes_folder)
        attributes.handled_access_fs |= RIGHT_TO_MOVE;
    AUTO_CLOSE int ruleset = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    if (ruleset < 0)
        return error_errno(err, "cannot make Landlock's rules");
    struct landlock_path_beneath_attr rule = { .allowed_access = FOLDER_RIGHTS, .parent_fd = root };
    if (rights.writes_folder && syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
        return error_errno(err, "cannot make Landlock's rules");
    if (syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
        return error_errno(err, "cannot apply Landlock's rules");
    return 0;
}

enum call_group {
    FOR_ALL = 1 << 0,
    FOR_FOLDER = 1 << 1,
    FOR_DESCRIPTORS = 1 << 2,
    FOR_SERVER = 1 << 3,
    FOR_READER = 1 << 4,
};

static const struct allowed_call {
    enum call_group group;
    int call;
    unsigned condition_count;
    struct scmp_arg_cmp conditions[2];
} allowed_calls[] = {
    { FOR_ALL, SCMP_SYS(brk) },
    { FOR_ALL, SCMP_SYS(clock_gettime) },
    { FOR_ALL, SCMP_SYS(close) },
    { FOR_ALL, SCMP_SYS(exit) },
    { FOR_ALL, SCMP_SYS(exit_group) },
    { FOR_ALL, SCMP_SYS(fstat) },
    { FOR_ALL, SCMP_SYS(ftruncate), 1, { { 0, SCMP_CMP_EQ, STDERR_FILENO } } }, /* for a log that is full */
    { FOR_ALL, SCMP_SYS(futex) },
    { FOR_ALL, SCMP_SYS(getpid) },
    { FOR_ALL, SCMP_SYS(getrandom) },
    { FOR_ALL, SCMP_SYS(lseek) },
    { FOR_ALL, SCMP_SYS(madvise) },
    { FOR_ALL, SCMP_SYS(mmap), 1, { { 2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0 } } },
    { FOR_ALL, SCMP_SYS(mprotect), 1, { { 2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0 } } },
    { FOR_ALL, SCMP_SYS(mremap) },
    { FOR_ALL, SCMP_SYS(munmap) },
    { FOR_ALL, SCMP_SYS(newfstatat) },
    { FOR_ALL, SCMP_SYS(poll) },
    { FOR_ALL, SCMP_SYS(ppoll) },
    { FOR_ALL, SCMP_SYS(read) },
    { FOR_ALL, SCMP_SYS(recvfrom) },
    { FOR_ALL, SCMP_SYS(restart_syscall) },
    { FOR_ALL, SCMP_SYS(rt_sigaction) },
    { FOR_ALL, SCMP_SYS(rt_sigprocmask) },
    /* Even a connected UDP socket sends to any address that it is given. That also rules out sendmsg(). */
    { FOR_ALL, SCMP_SYS(sendto), 1, { { 4, SCMP_CMP_EQ, 0 } } },
    { FOR_ALL, SCMP_SYS(setsockopt), 2, { { 1, SCMP_CMP_EQ, SOL_SOCKET }, { 2, SCMP_CMP_EQ, SO_RCVTIMEO } } },
    { FOR_ALL, SCMP_SYS(setsockopt), 2, { { 1, SCMP_CMP_EQ, SOL_SOCKET }, { 2, SCMP_CMP_EQ, SO_SNDTIMEO } } },
    { FOR_ALL, SCMP_SYS(shutdown) },
    { FOR_ALL, SCMP_SYS(sigaltstack) },
    { FOR_ALL, SCMP_SYS(write) },

    { FOR_FOLDER, SCMP_SYS(fchmod) },
    { FOR_FOLDER, SCMP_SYS(flock) },
    { FOR_FOLDER, SCMP_SYS(fsync) },
    { FOR_FOLDER, SCMP_SYS(ftruncate) },
    { FOR_FOLDER | FOR_READER, SCMP_SYS(getdents64) },
    { FOR_FOLDER, SCMP_SYS(mkdirat) },
    { FOR_FOLDER, SCMP_SYS(openat) },
    { FOR_FOLDER, SCMP_SYS(openat2) },
    { FOR_FOLDER, SCMP_SYS(renameat) },
    { FOR_FOLDER, SCMP_SYS(renameat2) },
    { FOR_FOLDER, SCMP_SYS(statfs) },
    { FOR_FOLDER, SCMP_SYS(unlinkat) },

    { FOR_READER, SCMP_SYS(openat), 1, { { 2, SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY } } },

    { FOR_DESCRIPTORS, SCMP_SYS(fcntl), 2, { { 1, SCMP_CMP_EQ, F_SETFL }, { 2, SCMP_CMP_EQ, 0 } } },
    { FOR_DESCRIPTORS, SCMP_SYS(getsockopt), 2, { { 1, SCMP_CMP_EQ, SOL_SOCKET }, { 2, SCMP_CMP_EQ, SO_ERROR } } },
    { FOR_DESCRIPTORS, SCMP_SYS(setsockopt), 2, { { 1, SCMP_CMP_EQ, IPPROTO_TCP }, { 2, SCMP_CMP_EQ, TCP_NODELAY } } },
    { FOR_DESCRIPTORS | FOR_SERVER, SCMP_SYS(recvmsg) },

    /* The flags are those of glibc's fork(). */
    { FOR_SERVER, SCMP_SYS(clone), 1, { { 0, SCMP_CMP_EQ, CLONE_CHILD_CLEARTID | CLONE_CHILD_SETTID | SIGCHLD } } },
    { FOR_SERVER, SCMP_SYS(getppid) },
    { FOR_SERVER, SCMP_SYS(prctl), 1, { { 0, SCMP_CMP_EQ, PR_SET_NO_NEW_PRIVS } } },
    { FOR_SERVER, SCMP_SYS(prctl), 1, { { 0, SCMP_CMP_EQ, PR_SET_PDEATHSIG } } },
    { FOR_SERVER, SCMP_SYS(seccomp) },
    { FOR_SERVER, SCMP_SYS(sendmsg) },
    { FOR_SERVER, SCMP_SYS(set_robust_list) },
    { FOR_SERVER, SCMP_SYS(wait4) },
};

static int load_filter(scmp_filter_ctx filter, unsigned groups)
{
    TABLE_EACH(row, allowed_calls) {
        if (!(row->group & groups))
            continue;
        int r = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, row->call, row->condition_count, row->conditions);
        if (r < 0)
            return r;
    }
    return seccomp_load(filter);
}

/* Other calls fail and do not kill: libraries probe for newer ones, and do without. */
static int restrict_calls(unsigned groups, struct confinement_rights rights, struct error *err)
{
    if (rights.writes_folder)
        groups |= FOR_FOLDER;
    if (rights.takes_descriptors)
        groups |= FOR_DESCRIPTORS;
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int r = filter ? load_filter(filter, groups) : -ENOMEM;
    seccomp_release(filter);
    return r < 0 ? error_code(err, r, "cannot apply the seccomp filter") : 0;
}

int confine_server(int folder, struct confinement_rights rights, struct error *err)
{
    /* A process that can open nothing still needs a root, or stat() would tell it of the host's files. This folder
     * exists on every host, takes no disk space, and holds only a few numbers. */
    AUTO_CLOSE int bare = open_dir_at(AT_FDCWD, "/proc/self/fdinfo");
    if (bare < 0)
        return error_code(err, bare, "cannot open /proc/self/fdinfo");
    int root = rights.writes_folder ? folder : bare;
    int r = enter_root(root, err);
    if (r < 0)
        return r;
    r = restrict_files(root, rights, err);
    if (r < 0)
        return r;
    return restrict_calls(FOR_ALL | FOR_SERVER, rights, err);
}

int confine_child(struct confinement_rights rights, struct error *err)
{
    return restrict_calls(FOR_ALL, rights, err);
}

/* Root needs no user namespace, and in one it could not read other users' files. */
int confine_reader(int folder, int output, struct error *err)
{
    struct idmap own = { .kind = IDMAP_SINGLE, .uid.own = geteuid(), .gid.own = getegid() };
    int r = geteuid() == 0 ? 0 : idmap_enter(&own, err);
    if (r < 0)
        return r;
    if (fchdir(folder) < 0 || chroot(".") < 0)
        return error_errno(err, "cannot enter the folder");
    if (output > 0)
        close_range(0, (unsigned)output - 1, 0);
    close_range((unsigned)output + 1, ~0U, 0);
    setrlimit(RLIMIT_DATA, &(struct rlimit){ MAX_DATA_BYTES, MAX_DATA_BYTES });
    if (rights_keep(1U << CAP_DAC_READ_SEARCH) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return error_errno(err, "cannot drop privileges");
    return restrict_calls(FOR_ALL | FOR_READER, (struct confinement_rights){ 0 }, err);
}
