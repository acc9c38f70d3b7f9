#include "base/fs.h"

#include <dirent.h>
#include <libgen.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/text.h"

int write_all(int fd, const void *data, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, len - done));
        if (n < 0)
            return negative_errno();
        done += (size_t)n;
    }
    return 0;
}

int read_exact(int fd, void *data, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t n = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, len - done));
        if (n <= 0)
            return n < 0 ? negative_errno() : -EPIPE;
        done += (size_t)n;
    }
    return 0;
}

int read_all(int fd, size_t limit, struct buf *out)
{
    for (size_t total = 0; total <= limit;) {
        size_t want = MIN(MAX(total, 4096), 1 << 20);
        ssize_t n = TEMP_FAILURE_RETRY(read(fd, buf_reserve(out, want), want));
        if (n <= 0)
            return n < 0 ? negative_errno() : 0;
        buf_commit(out, (size_t)n);
        total += (size_t)n;
    }
    return -EFBIG;
}

int read_file_at(int dir, const char *path, size_t limit, struct buf *out)
{
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? negative_errno() : read_all(fd, limit, out);
}

int write_text_at(int dir, const char *path, const char *text)
{
    AUTO_CLOSE int fd = openat(dir, path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? negative_errno() : write_all(fd, text, strlen(text));
}

static int sync_parent(int dir, const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_CLOSE int parent = open_dir_at(dir, dirname(copy));
    if (parent < 0)
        return parent;
    return fsync(parent) < 0 ? negative_errno() : 0;
}

#define TEMPORARY_MARK ".tmp-"
enum {
    TEMPORARY_DIGITS = 12
};

char *temporary_name(const char *path)
{
    AUTO_FREE char *suffix = text_random_hex(TEMPORARY_DIGITS / 2);
    return xasprintf("%s" TEMPORARY_MARK "%s", path, suffix);
}

static bool is_temporary(const char *name)
{
    size_t len = strlen(name), tail = strlen(TEMPORARY_MARK) + TEMPORARY_DIGITS;
    const char *digits = len > tail ? after_prefix(name + len - tail, TEMPORARY_MARK) : NULL;
    return digits && strspn(digits, "0123456789abcdef") == TEMPORARY_DIGITS;
}

int temporary_open_at(int dir, const char *name, mode_t mode)
{
    for (;;) {
        AUTO_CLOSE int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (fd < 0)
            return negative_errno();
        /* A sweep may have taken the file before the lock. Where locks do not work, it takes nothing. */
        struct stat st;
        if (TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 || fstat(fd, &st) < 0 || st.st_nlink > 0)
            return take_fd(&fd);
    }
}

bool temporary_remove_abandoned(int dir, const char *name)
{
    AUTO_CLOSE int fd = is_temporary(name) ? openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
    struct stat st;
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &st) == 0 && st.st_nlink > 0 &&
           unlinkat(dir, name, 0) == 0;
}

int replace_file_at(int dir, const char *path, struct slice contents, mode_t mode, bool durable)
{
    AUTO_FREE char *temporary = temporary_name(path);
    AUTO_CLOSE int fd = temporary_open_at(dir, temporary, mode);
    if (fd < 0)
        return fd;

    int r = write_all(fd, contents.data, contents.len);
    if (r == 0 && (fchmod(fd, mode) < 0 || (durable && fsync(fd) < 0) || renameat(dir, temporary, dir, path) < 0))
        r = negative_errno();
    if (r < 0) {
        unlinkat(dir, temporary, 0);
        return r;
    }
    return durable ? sync_parent(dir, path) : 0;
}

int open_dir_at(int dir, const char *path)
{
    int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

int open_without_links(const char *path, int flags)
{
    struct open_how how = { .flags = (unsigned)flags | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
    long fd = syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    return fd < 0 ? negative_errno() : (int)fd;
}

int open_beneath(int dir, const char *path, int flags)
{
    struct open_how how = { .flags = (unsigned)flags | O_CLOEXEC, .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
    long fd = syscall(SYS_openat2, dir, path, &how, sizeof how);
    return fd < 0 ? negative_errno() : (int)fd;
}

int open_in_root(int root, const char *path, int flags, mode_t mode)
{
    struct open_how how = {
        .flags = (unsigned)flags | O_CLOEXEC,
        .mode = flags & O_CREAT ? mode : 0,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
    };
    /* The kernel answers EAGAIN when any rename or mount on the machine raced with a "..". */
    for (int tries = 0; tries < 128; tries++) {
        long fd = syscall(SYS_openat2, root, path, &how, sizeof how);
        if (fd >= 0)
            return (int)fd;
        if (errno != EAGAIN && errno != EINTR)
            break;
    }
    return negative_errno();
}

int make_dirs_in_root(int root, const char *path, mode_t mode)
{
    AUTO_CLOSE int dir = open_in_root(root, *path ? path : ".", O_PATH | O_DIRECTORY, 0);
    if (dir != -ENOENT)
        return dir < 0 ? dir : take_fd(&dir);

    AUTO_BUF struct buf walked = { 0 };
    dir = open_in_root(root, ".", O_PATH | O_DIRECTORY, 0);
    for (struct slice rest = slice_of(path), part; dir >= 0 && slice_take_field(&rest, '/', &part);) {
        AUTO_FREE char *name = slice_dup(part);
        if (*name && mkdirat(dir, name, mode) < 0 && errno != EEXIST)
            return negative_errno();
        buf_printf(&walked, "/%s", name);
        close_fd(&dir);
        dir = open_in_root(root, walked.data, O_PATH | O_DIRECTORY, 0);
    }
    return dir < 0 ? dir : take_fd(&dir);
}

int make_dirs(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT)
        return negative_errno();

    AUTO_FREE char *copy = xstrdup(path);
    const char *parent = dirname(copy);
    int r = streq(parent, path) ? -ENOENT : make_dirs(parent, mode);
    if (r < 0)
        return r;
    return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : negative_errno();
}

int list_dir_at(int dir, const char *path, struct strv *names)
{
    struct dirent **entries;
    int count = scandirat(dir, path, &entries, NULL, NULL);
    if (count < 0)
        return negative_errno();
    for (int i = 0; i < count; i++) {
        if (!streq(entries[i]->d_name, ".") && !streq(entries[i]->d_name, ".."))
            strv_add(names, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    strv_sort_unique(names);
    return 0;
}

/* Opens a folder for emptying, first giving its owner back any rights that were taken away. */
static int open_to_empty(int dir, const char *name)
{
    AUTO_CLOSE int fd = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return negative_errno();
    if ((st.st_mode & S_IRWXU) != S_IRWXU && chmod(FD_PATH(fd), S_IRWXU) < 0)
        return negative_errno();
    return take_fd(&fd);
}

/* Below this depth a folder is moved up to `top` for a later pass, so stack and descriptors stay bounded. */
enum {
    REMOVE_DEPTH = 64
};

static int remove_entry(int top, int dir, const char *name, int depth)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return negative_errno();
    AUTO_CLOSE int fd = open_to_empty(dir, name);
    if (fd < 0)
        return fd;
    if (depth == REMOVE_DEPTH) {
        AUTO_FREE char *moved = text_random_hex(8);
        return renameat(dir, name, top, moved) < 0 ? negative_errno() : 0;
    }

    while (unlinkat(dir, name, AT_REMOVEDIR) < 0 && errno != ENOENT) {
        if (errno != ENOTEMPTY)
            return negative_errno();
        AUTO_STRV struct strv names = { 0 };
        int r = list_dir_at(fd, ".", &names);
        for (size_t i = 0; r == 0 && i < names.len; i++)
            r = remove_entry(depth == 0 ? fd : top, fd, names.items[i], depth + 1);
        if (r < 0)
            return r;
    }
    return 0;
}

int remove_tree_at(int dir, const char *path)
{
    return remove_entry(-1, dir, path, 0);
}

char *path_join(const char *folder, const char *name)
{
    return xasprintf("%s/%s", streq(folder, "/") ? "" : folder, name);
}

char *path_follow_text(const char *folder, const char *pointer)
{
    AUTO_BUF struct buf path = { 0 };
    buf_add_str(&path, pointer[0] == '/' || streq(folder, "/") ? "" : folder);
    for (struct slice rest = slice_of(pointer), name; slice_take_field(&rest, '/', &name);) {
        if (slice_is(name, "..")) {
            char *slash = strrchr(buf_str(&path), '/');
            path.len = slash ? (size_t)(slash - path.data) : 0;
            path.data[path.len] = '\0';
        } else if (name.len > 0 && !slice_is(name, ".")) {
            buf_printf(&path, "/%.*s", SLICE_ARGS(name));
        }
    }
    return path.len > 0 ? buf_take(&path) : xstrdup("/");
}

char *path_resolve(const char *path)
{
    char *real = realpath(path, NULL);
    if (real || streq(path, "/"))
        return real ?: xstrdup(path);
    AUTO_FREE char *parent = xstrdup(path), *name = xstrdup(path);
    AUTO_FREE char *above = path_resolve(dirname(parent));
    return path_join(above, basename(name));
}

bool path_is_within(const char *path, const char *folder)
{
    const char *rest = after_prefix(path, folder);
    return rest && (*rest == '\0' || *rest == '/' || streq(folder, "/"));
}

const char *fd_path(char storage[static 32], int fd)
{
    snprintf(storage, 32, "/proc/self/fd/%d", fd);
    return storage;
}

bool path_is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool fd_is_same_file(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}
