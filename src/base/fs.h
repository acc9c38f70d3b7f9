/* Files and folders. These return a negative errno and no message: the caller knows what the file is for. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/strv.h"

int write_all(int fd, const void *data, size_t len);
/* Returns -EPIPE when the input ends early. */
int read_exact(int fd, void *data, size_t len);
/* Append to `out`. They return -EFBIG past `limit` bytes. */
int read_all(int fd, size_t limit, struct buf *out);
int read_file_at(int dir, const char *path, size_t limit, struct buf *out);

/* Writes to a file that exists, such as one under /proc. */
int write_text_at(int dir, const char *path, const char *text);
/* Readers see the old contents or the new. With `durable`, so does the next boot. */
int replace_file_at(int dir, const char *path, struct slice contents, mode_t mode, bool durable);

/* A file that is to be renamed to `path`. It is locked while it is open, so that one whose writer has died shows. */
char *temporary_name(const char *path) __attribute__((returns_nonnull));
int temporary_open_at(int dir, const char *name, mode_t mode);
/* Removes `name` if it is such a file and its writer has died, and tells whether it did. */
bool temporary_remove_abandoned(int dir, const char *name);

/* These return a descriptor. */
int open_dir_at(int dir, const char *path);
/* Returns -ELOOP if any part of `path` is a symbolic link. */
int open_without_links(const char *path, int flags);
/* The same for a path that must stay below `dir`. */
int open_beneath(int dir, const char *path, int flags);
/* Resolves `path`, and every link on the way, as if `root` were "/". */
int open_in_root(int root, const char *path, int flags, mode_t mode);
/* Opens the folder `path` as open_in_root() would, making what is missing. The result is O_PATH. */
int make_dirs_in_root(int root, const char *path, mode_t mode);

/* mkdir -p, for a path that the user chose. */
int make_dirs(const char *path, mode_t mode);
/* The names in a folder, sorted, without "." and "..". */
int list_dir_at(int dir, const char *path, struct strv *names);
/* rm -rf, to any depth, following no link. A missing path is no error. */
int remove_tree_at(int dir, const char *path);

char *path_join(const char *folder, const char *name) __attribute__((returns_nonnull));
/* The real path of the nearest folder that exists, with the rest appended. `path` is absolute. */
char *path_resolve(const char *path) __attribute__((returns_nonnull));
/* The clean, absolute path to which `pointer` leads from `folder`, by its text alone. */
char *path_follow_text(const char *folder, const char *pointer) __attribute__((returns_nonnull));
/* Whether `path` is `folder` or lies below it. Both are absolute and clean. */
bool path_is_within(const char *path, const char *folder);

/* "/proc/self/fd/N", valid to the end of the enclosing block. */
#define FD_PATH(fd) fd_path((char[32]){ 0 }, fd)
const char *fd_path(char storage[static 32], int fd);

/* Whether both lead to one file that exists. */
bool path_is_same_file(const char *a, const char *b);
/* The same for two descriptors. */
bool fd_is_same_file(int a, int b);
