/*
 * The two places where a file can lie: the host's folder, and the store, which holds the sandbox's own copies under the
 * same paths. No link is ever followed. Functions return a negative errno on failure.
 */
#pragma once

#include "base/fs.h"

enum layer {
    LAYER_HOST,
    LAYER_STORE,
    LAYER_BASES, /* for each config in the store, the host's from which it was made */
};

/* Takes the descriptors. Each anchor within `source` is opened now, and reached that way from then on. */
int layers_open(const char *source, int backing, int store, const struct strv *anchors);

/* A name in an open folder. */
struct place {
    int folder;
    const char *name; /* borrowed from the path */
};

#define AUTO_PLACE(variable) CLEANUP(place_close) struct place variable = { .folder = -1 }
void place_close(struct place *place);
int place_open(enum layer layer, const char *path, struct place *ret);
/* The same for a file that is to be made in the store, with the folders above it. */
int place_make(enum layer layer, const char *path, struct place *ret);

int layer_stat(enum layer layer, const char *path, struct stat *ret);
/* Gives -EINVAL for a special file, unless `flags` has O_PATH. */
int layer_open(enum layer layer, const char *path, int flags, mode_t mode);
int layer_read(enum layer layer, const char *path, size_t limit, struct buf *out);
/* All of a file, whatever its offset. */
int read_whole(int fd, size_t limit, struct buf *out);
int copy_whole(int from, int to);

/* A file in the store that has no name yet. */
int store_new_file(mode_t mode);
/* Gives it one, in place of any file that had it. */
int store_install(enum layer layer, const char *path, int file);
int store_write(enum layer layer, const char *path, struct slice contents, mode_t mode);
/* Removes whatever the store has at or below `path`. */
int store_forget(const char *path);
/* A whiteout says that the sandbox has removed the host's file. */
int store_white_out(const char *path);
bool is_whiteout(const struct stat *st);

/* The guard's root is its /proc/self/fd, so this is a path to any descriptor. */
#define OWN_FD_PATH(fd) (FD_PATH(fd) + strlen("/proc/self/fd"))

/* Whether two results of stat() are of one file that has not changed between them. */
bool is_unchanged(const struct stat *a, const struct stat *b);
char *parent_of(const char *path) __attribute__((returns_nonnull));
