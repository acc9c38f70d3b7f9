/*
 * There are two walks. The first copies every file to the upper layer where it stands. That takes the time and the room,
 * and meets most obstacles, while nothing has moved. The second goes from the bottom up: it renames the entries of one
 * folder into a new one beside it, and renames that over the emptied folder.
 *
 * No file is ever deleted or replaced. If this process is killed in the second walk, the entries of one folder are divided
 * between NAME and NAME.kitbox-moving, and the next rebuild brings them together again.
 */
#include "isolate/rename/rebuild.h"

#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "linux/disk_reserve.h"

enum {
    MAX_DEPTH = 400,
    MAX_ROUNDS = 5, /* of moving the entries of a folder to which another process keeps adding */
};

/* Returns -EXDEV for a mount point. */
static int open_folder(int parent, const char *name)
{
    struct open_how how = { .flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
                            .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV };
    long fd = syscall(SYS_openat2, parent, name, &how, sizeof how);
    return fd < 0 ? negative_errno() : (int)fd;
}

/* A name that leaves no room for the suffix is cut, and its FNV-1a hash keeps it apart from others. */
static char *spare_name(const char *name)
{
    if (strlen(name) + strlen(REBUILD_SUFFIX) <= NAME_MAX)
        return xasprintf("%s" REBUILD_SUFFIX, name);
    uint32_t hash = 2166136261U;
    for (const char *at = name; *at; at++)
        hash = (uint32_t)((hash ^ (uint8_t)*at) * UINT64_C(16777619));
    return xasprintf("%.200s-%08x" REBUILD_SUFFIX, name, hash);
}

/* Its owner may open up a folder that is read-only, as those of Go's module cache are. */
static void make_writable(int folder, const struct stat *st)
{
    if (!(st->st_mode & S_IWUSR))
        fchmod(folder, (st->st_mode & ALLPERMS) | S_IWUSR);
}

static void restore_mode_and_times(int folder, const struct stat *st)
{
    fchmod(folder, st->st_mode & ALLPERMS);
    futimens(folder, (struct timespec[]){ st->st_atim, st->st_mtim });
}

static int move_entry(int from, int to, const char *name)
{
    int r = renameat2(from, name, to, name, RENAME_NOREPLACE) < 0 ? negative_errno() : 0;
    if (r != -EACCES)
        return r == -ENOENT ? 0 : r;
    /* A folder gets another parent only if it is writable itself. */
    AUTO_CLOSE int folder = open_folder(from, name);
    struct stat st;
    if (folder < 0 || fstat(folder, &st) < 0)
        return r;
    make_writable(folder, &st);
    r = renameat2(from, name, to, name, RENAME_NOREPLACE) < 0 ? negative_errno() : 0;
    restore_mode_and_times(folder, &st);
    return r;
}

static int move_entries(int from, int to)
{
    AUTO_STRV struct strv names = { 0 };
    int r = list_dir_at(from, ".", &names);
    STRV_EACH(name, &names)
        if (r == 0)
            r = move_entry(from, to, name);
    return r;
}

/* Empties and removes the spare folder, if there is one. Another user's is not ours, whatever its name. */
static int put_back(int parent, const char *spare, int folder, const struct stat *st)
{
    AUTO_CLOSE int from = open_folder(parent, spare);
    if (from < 0)
        return from == -ENOENT ? 0 : from;
    struct stat spare_st;
    if (fstat(from, &spare_st) < 0)
        return negative_errno();
    AUTO_STRV struct strv names = { 0 };
    if (spare_st.st_uid == st->st_uid)
        list_dir_at(from, ".", &names);
    /* One that cannot return must not hold up the others. The folder then stays, since it is not empty. */
    STRV_EACH(name, &names)
        move_entry(from, folder, name);
    return unlinkat(parent, spare, AT_REMOVEDIR) < 0 ? negative_errno() : 0;
}

/* Setting the time of access to what it is changes nothing, except that the overlay copies the file up. */
static int copy_up(int parent, const char *name, const struct statx *st)
{
    const struct timespec times[] = { { st->stx_atime.tv_sec, st->stx_atime.tv_nsec }, { .tv_nsec = UTIME_OMIT } };
    return utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW) < 0 ? negative_errno() : 0;
}

static int look(int parent, const char *name, struct statx *st)
{
    int flags = AT_SYMLINK_NOFOLLOW | AT_STATX_FORCE_SYNC;
    return statx(parent, name, flags, STATX_BASIC_STATS, st) < 0 ? negative_errno() : 0;
}

/*
 * For a folder that is copied up. The overlay reports one link if it has a lower part too. So does btrfs for every
 * folder, and there some are rebuilt without need.
 */
static bool may_be_merged(int parent, const char *name)
{
    struct statx st;
    return look(parent, name, &st) == 0 && S_ISDIR(st.stx_mode) && st.stx_nlink == 1;
}

/* kitbox-monitor would not count our writes as the sandbox's, so we keep to the disk's reserve ourselves. */
static bool has_room(int folder, const struct statx *st)
{
    struct statfs disk;
    if (fstatfs(folder, &disk) < 0)
        return false;
    struct disk_room bytes = disk_room_bytes(&disk), inodes = disk_room_inodes(&disk);
    if (bytes.reserve > 0 && bytes.free < bytes.reserve + st->stx_blocks * DEV_BSIZE)
        return false;
    return inodes.free >= inodes.reserve;
}

static int copy_up_tree(const struct rebuild *rebuild, int parent, const char *name, int depth)
{
    struct statx st;
    int r = look(parent, name, &st);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    if (!rebuild->is_wanted(rebuild->context))
        return -ECANCELED;
    if (st.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return -EBUSY;
    if (!has_room(parent, &st))
        return -ENOSPC;
    r = copy_up(parent, name, &st);
    /* Another user's file is copied up when it is moved. A folder like theirs is one that we could not make. */
    if (!S_ISDIR(st.stx_mode))
        return r == -EPERM || r == -ENOENT ? 0 : r;
    if (r < 0 || !may_be_merged(parent, name))
        return r;
    if (depth == MAX_DEPTH)
        return -ELOOP;

    AUTO_CLOSE int folder = open_folder(parent, name);
    AUTO_STRV struct strv names = { 0 };
    r = folder < 0 ? folder : list_dir_at(folder, ".", &names);
    STRV_EACH(entry, &names)
        if (r == 0)
            r = copy_up_tree(rebuild, folder, entry, depth + 1);
    return r;
}

/* Access lists are among them. Security labels are the kernel's to give. */
static int copy_extended_attributes(int from, int to)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    /* The new folder may have inherited these. */
    fremovexattr(to, "system.posix_acl_access");
    fremovexattr(to, "system.posix_acl_default");
    ssize_t len = flistxattr(from, names, sizeof names);
    if (len < 0)
        return errno == EOPNOTSUPP ? 0 : negative_errno();
    for (const char *name = names; name < names + len; name += strlen(name) + 1) {
        if (after_prefix(name, "security."))
            continue;
        ssize_t size = fgetxattr(from, name, value, sizeof value);
        if (size < 0 || fsetxattr(to, name, value, (size_t)size, 0) < 0)
            return negative_errno();
    }
    return 0;
}

static int make_spare(int parent, const char *spare, int folder, const struct stat *st)
{
    if (mkdirat(parent, spare, 0700) < 0)
        return negative_errno();
    AUTO_CLOSE int made = open_folder(parent, spare);
    if (made < 0)
        return made;
    if (fchown(made, st->st_uid, st->st_gid) < 0)
        return negative_errno();
    int r = copy_extended_attributes(folder, made);
    if (r < 0)
        return r;
    return fchmod(made, (st->st_mode & ALLPERMS) | S_IWUSR) < 0 ? negative_errno() : take_fd(&made);
}

/* Every entry of `folder` can be renamed by now. */
static int replace(int parent, const char *name, const char *spare, int folder, const struct stat *st)
{
    AUTO_CLOSE int made = make_spare(parent, spare, folder, st);
    if (made < 0)
        return made;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        int r = move_entries(folder, made);
        if (r < 0)
            return r;
        if (renameat(parent, spare, parent, name) == 0) {
            restore_mode_and_times(made, st);
            return 0;
        }
        if (errno != ENOTEMPTY)
            break;
    }
    return negative_errno();
}

static int rebuild_tree(const struct rebuild *rebuild, int parent, const char *name, int depth);

static int rebuild_entries(const struct rebuild *rebuild, int folder, int depth)
{
    AUTO_STRV struct strv names = { 0 };
    int r = list_dir_at(folder, ".", &names);
    STRV_EACH(name, &names)
        if (r == 0)
            r = rebuild_tree(rebuild, folder, name, depth + 1);
    return r == 0 && !rebuild->is_wanted(rebuild->context) ? -ECANCELED : r;
}

static int rebuild_tree(const struct rebuild *rebuild, int parent, const char *name, int depth)
{
    if (!may_be_merged(parent, name))
        return 0;
    AUTO_CLOSE int folder = depth == MAX_DEPTH ? -ELOOP : open_folder(parent, name);
    struct stat st;
    if (folder < 0 || fstat(folder, &st) < 0)
        return folder < 0 ? folder : negative_errno();

    AUTO_FREE char *spare = spare_name(name);
    make_writable(folder, &st);
    int r = put_back(parent, spare, folder, &st);
    if (r == 0)
        r = rebuild_entries(rebuild, folder, depth);
    if (r == 0)
        r = replace(parent, name, spare, folder, &st);
    if (r < 0) {
        put_back(parent, spare, folder, &st);
        restore_mode_and_times(folder, &st);
    }
    return r;
}

int rebuild_folder(const struct rebuild *rebuild, int parent, const char *name)
{
    struct statx st;
    int r = look(parent, name, &st);
    if (r < 0 || !S_ISDIR(st.stx_mode))
        return r;
    r = copy_up_tree(rebuild, parent, name, 0);
    return r < 0 ? r : rebuild_tree(rebuild, parent, name, 0);
}
