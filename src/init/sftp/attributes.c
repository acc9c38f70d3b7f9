/* Reading and setting a file's size, owner, mode and times. */
#include <sys/statvfs.h>

#include "base/fs.h"
#include "init/sftp/calls.h"

static int reply_with_attributes(const struct call *call, int dir, const char *path, int flags)
{
    struct stat st;
    if (fstatat(dir, path, &st, flags | AT_EMPTY_PATH) < 0)
        return negative_errno();
    packet_add_attributes(call->reply, &st);
    return PACKET_ATTRIBUTES;
}

int call_stat(const struct call *call)
{
    return reply_with_attributes(call, AT_FDCWD, call->path[0], 0);
}

int call_lstat(const struct call *call)
{
    return reply_with_attributes(call, AT_FDCWD, call->path[0], AT_SYMLINK_NOFOLLOW);
}

int call_fstat(const struct call *call)
{
    return reply_with_attributes(call, call->handle[0]->fd, "", 0);
}

/*
 * This process is a copy of init, so for it /proc/self/exe is a file of the host, which no command can reach. A link that
 * the sandbox has planted could lead a client's chmod there. The kernel already refuses writing to a running program.
 */
static bool is_our_program(int fd)
{
    return path_is_same_file(FD_PATH(fd), "/proc/self/exe");
}

/* The calls that take a descriptor refuse one that was opened with O_PATH, which then goes by its name in /proc. */
static int set_attributes(int fd, bool is_only_path, const struct attributes *wanted)
{
    if (is_our_program(fd))
        return -EACCES;
    off_t size = (off_t)wanted->size;
    if ((wanted->present & HAS_SIZE) && (is_only_path ? truncate(FD_PATH(fd), size) : ftruncate(fd, size)) < 0)
        return negative_errno();
    /* The owner comes before the mode, since a change of owner clears the set-id bits. */
    if ((wanted->present & HAS_OWNER) && fchownat(fd, "", wanted->uid, wanted->gid, AT_EMPTY_PATH) < 0)
        return negative_errno();
    mode_t mode = wanted->mode & ALLPERMS;
    if ((wanted->present & HAS_MODE) && (is_only_path ? chmod(FD_PATH(fd), mode) : fchmod(fd, mode)) < 0)
        return negative_errno();
    if (!(wanted->present & HAS_TIMES))
        return 0;
    const struct timespec times[] = { { .tv_sec = wanted->accessed }, { .tv_sec = wanted->modified } };
    return call_result(is_only_path ? utimensat(AT_FDCWD, FD_PATH(fd), times, 0) : futimens(fd, times));
}

static int set_by_path(const struct call *call, int flags)
{
    AUTO_CLOSE int fd = open(call->path[0], O_PATH | O_CLOEXEC | flags);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return negative_errno();
    if (S_ISLNK(st.st_mode) && (call->attributes.present & (HAS_SIZE | HAS_MODE)))
        return -EOPNOTSUPP;
    return set_attributes(fd, true, &call->attributes);
}

int call_setstat(const struct call *call)
{
    return set_by_path(call, 0);
}

int call_lsetstat(const struct call *call)
{
    return set_by_path(call, O_NOFOLLOW);
}

int call_fsetstat(const struct call *call)
{
    return set_attributes(call->handle[0]->fd, false, &call->attributes);
}

static int reply_with_filesystem(const struct call *call, const struct statvfs *fs)
{
    /* The protocol has only these two flags, with the values that they have on Linux. */
    uint64_t flags = fs->f_flag & (ST_RDONLY | ST_NOSUID);
    const uint64_t numbers[] = { fs->f_bsize, fs->f_frsize, fs->f_blocks, fs->f_bfree, fs->f_bavail, fs->f_files,
                                 fs->f_ffree, fs->f_favail, fs->f_fsid,   flags,       fs->f_namemax };
    TABLE_EACH(number, numbers)
        packet_add_u64(call->reply, *number);
    return PACKET_EXTENDED_REPLY;
}

int call_statvfs(const struct call *call)
{
    struct statvfs fs;
    return statvfs(call->path[0], &fs) < 0 ? negative_errno() : reply_with_filesystem(call, &fs);
}

int call_fstatvfs(const struct call *call)
{
    struct statvfs fs;
    return fstatvfs(call->handle[0]->fd, &fs) < 0 ? negative_errno() : reply_with_filesystem(call, &fs);
}
