#include "linux/tree_copy.h"

#include <linux/limits.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/json.h"
#include "linux/disk_reserve.h"

#define OPAQUE "user.overlay.opaque"
#define ORIGIN "user.overlay.origin"
/* As in <linux/fs.h>, which clashes with the C library's headers in some releases. */
#define CLONE_FILE _IOW(0x94, 9, int)

struct copy {
    enum tree_copy_kind kind;
    int top;        /* the folder that the whole copy goes into */
    json_t *linked; /* {device and inode: path below `top`}, of the files that have several names */
    struct disk_floor floor;
    struct error *err;
};

struct entry {
    int from, to; /* the folders that hold the original and the copy */
    const char *name, *path;
    int depth;
    struct stat st;
};

/* copy_file_range() refuses two filesystems of different types. */
static ssize_t copy_range(int from, int to, off_t at, size_t len)
{
    off_t from_at = at, to_at = at;
    ssize_t n = copy_file_range(from, &from_at, to, &to_at, len, 0);
    if (n >= 0 || (errno != EXDEV && errno != EOPNOTSUPP && errno != EINVAL))
        return n;
    char block[64 << 10];
    n = pread(from, block, MIN(len, sizeof block), at);
    return n <= 0 ? n : pwrite(to, block, (size_t)n, at);
}

int tree_copy_content(int from, int to, off_t size)
{
    if (size == 0 || ioctl(to, CLONE_FILE, from) == 0)
        return 0;
    if (ftruncate(to, size) < 0)
        return negative_errno();
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t end = lseek(from, at, SEEK_HOLE);
        if (end < 0)
            return negative_errno();
        while (at < end) {
            ssize_t n = copy_range(from, to, at, (size_t)(end - at));
            if (n <= 0)
                return n < 0 ? negative_errno() : -EIO;
            at += n;
        }
    }
    return errno == ENXIO ? 0 : negative_errno();
}

static int failure(const struct copy *copy, const struct entry *entry, int code)
{
    return error_code(copy->err, code, "cannot copy %s", entry->path);
}

/* Those that only the host's root may set, such as a security label, are left to the host. */
static int copy_extended_attributes(int from, int to)
{
    if (flistxattr(from, NULL, 0) <= 0)
        return 0;
    AUTO_FREE char *names = xmalloc(XATTR_LIST_MAX), *value = xmalloc(XATTR_SIZE_MAX);
    ssize_t len = flistxattr(from, names, XATTR_LIST_MAX);
    for (const char *name = names; name < names + MAX(len, 0); name += strlen(name) + 1) {
        ssize_t size = fgetxattr(from, name, value, XATTR_SIZE_MAX);
        if ((size < 0 || fsetxattr(to, name, value, (size_t)size, 0) < 0) && !after_prefix(name, "security."))
            return negative_errno();
    }
    return len < 0 ? negative_errno() : 0;
}

static int set_times(const struct entry *entry, const struct stat *st)
{
    const struct timespec times[] = { st->st_atim, st->st_mtim };
    return utimensat(entry->to, entry->name, times, AT_SYMLINK_NOFOLLOW) < 0 ? negative_errno() : 0;
}

/* `from` and `to` are the two files, or -1 for a kind that cannot be opened. A new owner drops set-id bits, so it is first. */
static int copy_attributes(const struct copy *copy, const struct entry *entry, int from, int to)
{
    const struct stat *st = &entry->st;
    bool is_exact = copy->kind != TREE_COPY_PLAIN;
    /* EINVAL is for an id that this user namespace lacks. */
    if (is_exact && fchownat(entry->to, entry->name, st->st_uid, st->st_gid, AT_SYMLINK_NOFOLLOW) < 0 &&
        errno != EINVAL)
        return negative_errno();
    int r = is_exact && from >= 0 ? copy_extended_attributes(from, to) : 0;
    if (r < 0)
        return r;
    if (!S_ISLNK(st->st_mode) && fchmodat(entry->to, entry->name, st->st_mode & (is_exact ? 07777 : 0777), 0) < 0)
        return negative_errno();
    return set_times(entry, st);
}

static int open_entry(int dir, const char *name, int flags)
{
    int fd = openat(dir, name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
    return fd < 0 ? negative_errno() : fd;
}

/* Tells whether the copy was made as another name of a file that exists. */
static bool copy_as_link(struct copy *copy, const struct entry *entry)
{
    if (copy->kind == TREE_COPY_LAYER)
        return linkat(entry->from, entry->name, entry->to, entry->name, 0) == 0;
    if (entry->st.st_nlink < 2)
        return false;
    AUTO_FREE char *key = xasprintf("%ju:%ju", (uintmax_t)entry->st.st_dev, (uintmax_t)entry->st.st_ino);
    const char *first = json_get_str(copy->linked, key);
    if (first)
        return linkat(copy->top, first, entry->to, entry->name, 0) == 0;
    json_object_set_new(copy->linked, key, json_string_nocheck(entry->path));
    return false;
}

static int copy_file(struct copy *copy, const struct entry *entry)
{
    AUTO_CLOSE int from = open_entry(entry->from, entry->name, O_RDONLY);
    if (from == -EACCES && copy->kind == TREE_COPY_PLAIN)
        return 0;
    AUTO_CLOSE int to = from < 0 ? from : open_entry(entry->to, entry->name, O_WRONLY | O_CREAT | O_EXCL);
    if (to < 0)
        return failure(copy, entry, to);
    int r = 0;
    if (ioctl(to, CLONE_FILE, from) < 0) {
        r = disk_floor_check(&copy->floor, to, (uint64_t)entry->st.st_blocks * 512, copy->err);
        if (r < 0)
            return error_wrap(copy->err, r, "cannot copy %s", entry->path);
        r = tree_copy_content(from, to, entry->st.st_size);
    }
    if (r >= 0)
        r = copy_attributes(copy, entry, from, to);
    return r < 0 ? failure(copy, entry, r) : 0;
}

static int make_special(const struct entry *entry)
{
    if (!S_ISLNK(entry->st.st_mode))
        return mknodat(entry->to, entry->name, entry->st.st_mode & S_IFMT, 0) < 0 ? negative_errno() : 0;
    char target[PATH_MAX] = "";
    if (readlinkat(entry->from, entry->name, target, sizeof target - 1) < 0 ||
        symlinkat(target, entry->to, entry->name) < 0)
        return negative_errno();
    return 0;
}

/* A device with the number 0 is a whiteout. No other is of use in a sandbox. */
static int copy_special(const struct copy *copy, const struct entry *entry)
{
    if ((S_ISCHR(entry->st.st_mode) || S_ISBLK(entry->st.st_mode)) && entry->st.st_rdev != 0)
        return 0;
    int r = make_special(entry);
    if (r >= 0)
        r = copy_attributes(copy, entry, -1, -1);
    return r < 0 ? failure(copy, entry, r) : 0;
}

static int copy_entry(struct copy *copy, struct entry *entry);

static int copy_children(struct copy *copy, const struct entry *folder, int from, int to)
{
    if (folder->depth >= TREE_COPY_MAX_DEPTH)
        return error_set(copy->err, -E2BIG, "folders are nested past the limit of %d, in %.100s", TREE_COPY_MAX_DEPTH,
                         folder->path);
    AUTO_STRV struct strv names = { 0 };
    int r = list_dir_at(from, ".", &names);
    if (r < 0)
        return failure(copy, folder, r);
    STRV_EACH(name, &names) {
        AUTO_FREE char *path = path_join(folder->path, name);
        r = copy_entry(copy, &(struct entry){ from, to, name, path, folder->depth + 1 });
        if (r < 0)
            return r;
    }
    return 0;
}

static int copy_folder(struct copy *copy, const struct entry *entry)
{
    if (mkdirat(entry->to, entry->name, 0700) < 0 && errno != EEXIST)
        return failure(copy, entry, negative_errno());
    AUTO_CLOSE int from = open_entry(entry->from, entry->name, O_RDONLY | O_DIRECTORY);
    if (from == -EACCES && copy->kind == TREE_COPY_PLAIN)
        return 0;
    AUTO_CLOSE int to = from < 0 ? from : open_entry(entry->to, entry->name, O_RDONLY | O_DIRECTORY);
    if (to < 0)
        return failure(copy, entry, to);
    int r = copy_children(copy, entry, from, to);
    if (r < 0)
        return r;
    r = copy_attributes(copy, entry, from, to);
    return r < 0 ? failure(copy, entry, r) : 0;
}

static bool is_opaque(int dir)
{
    char value = 0;
    return fgetxattr(dir, OPAQUE, &value, 1) == 1 && value == 'y';
}

/* The upper layer has a folder with the attributes `above` where the lower one has `entry`. */
static int merge_into_folder(struct copy *copy, const struct entry *entry, const struct stat *above)
{
    AUTO_CLOSE int to = open_entry(entry->to, entry->name, O_RDONLY | O_DIRECTORY);
    if (to < 0)
        return failure(copy, entry, to);
    if (is_opaque(to))
        return 0;
    AUTO_CLOSE int from = open_entry(entry->from, entry->name, O_RDONLY | O_DIRECTORY);
    if (from < 0 && S_ISDIR(entry->st.st_mode))
        return failure(copy, entry, from);
    int r = from < 0 ? 0 : copy_children(copy, entry, from, to);
    if (r < 0)
        return r;
    if ((from < 0 || is_opaque(from)) && fsetxattr(to, OPAQUE, "y", 1, 0) < 0)
        return failure(copy, entry, negative_errno());
    /* In a folder that only one layer has, the kernel lists whiteouts like files, unless the folder has an origin. */
    if (fsetxattr(to, ORIGIN, "", 0, XATTR_CREATE) < 0 && errno != EEXIST)
        return failure(copy, entry, negative_errno());
    r = set_times(entry, above);
    return r < 0 ? failure(copy, entry, r) : 0;
}

static int copy_entry(struct copy *copy, struct entry *entry)
{
    if (fstatat(entry->from, entry->name, &entry->st, AT_SYMLINK_NOFOLLOW) < 0)
        return copy->kind == TREE_COPY_PLAIN ? 0 : failure(copy, entry, negative_errno());
    struct stat above;
    if (copy->kind == TREE_COPY_LAYER && fstatat(entry->to, entry->name, &above, AT_SYMLINK_NOFOLLOW) == 0)
        return S_ISDIR(above.st_mode) ? merge_into_folder(copy, entry, &above) : 0;
    if (S_ISDIR(entry->st.st_mode))
        return copy_folder(copy, entry);
    if (copy_as_link(copy, entry))
        return 0;
    return S_ISREG(entry->st.st_mode) ? copy_file(copy, entry) : copy_special(copy, entry);
}

int tree_copy(enum tree_copy_kind kind, int from, int to, const char *name, struct error *err)
{
    AUTO_JSON json_t *linked = json_object();
    struct copy copy = { .kind = kind, .top = to, .linked = linked, .err = err };
    return copy_entry(&copy, &(struct entry){ from, to, name, name });
}
