/*
 * A tree of files as frames, for `cp` and `save`. An entry carries one name and never a path, so a receiver has
 * nothing to resolve. It is followed by FRAME_CONTENT up to an empty one for a file, and by its entries and
 * FRAME_LEAVE for a folder. A sender that fails ends with its message in a FRAME_STDERR.
 */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"
#include "base/error.h"

enum {
    WALK_MAX_DEPTH = 256,
};

struct walk_entry {
    uint32_t mode, uid, gid; /* `mode` holds the type too */
    uint64_t size, mtime;
    const char *name;
    const char *target;      /* of a symbolic link. A file that has one is a hard link to that earlier path */
    struct slice capability; /* its security.capability attribute */
};

enum walk_verdict {
    WALK_KEEP,
    WALK_OMIT,
    WALK_REPLACE,
};

struct walk_source {
    int dir;
    const char *name;
    const char *path; /* what messages and `filter` call it */
    bool follow;      /* if it is a symbolic link itself */
    /*
     * May be null. Decides on each entry, and fills `content` for WALK_REPLACE. With it the tree is sent as an image:
     * hard links and file capabilities are kept, and mounts are left out.
     */
    enum walk_verdict (*filter)(void *context, const char *path, const struct walk_entry *entry, struct buf *content);
    void *context;
};

/* Returns -EPIPE when the receiver has gone. */
int walk_send(int stream, const struct walk_source *source, struct error *err);

struct walk_visitor {
    /* The top entry has depth 0, and a name that means nothing. */
    int (*enter)(void *context, const struct walk_entry *entry, size_t depth, struct error *err);
    int (*content)(void *context, struct slice bytes, struct error *err); /* the last call has none */
    int (*leave)(void *context, size_t depth, struct error *err);
};

/* The sender may be hostile: the visitor sees only plain names, well nested. */
int walk_receive(int stream, const struct walk_visitor *visitor, void *context, struct error *err);

/* Is asked before each entry and each write whether `bytes` more may go to the disk of `fd`. */
struct walk_room {
    int (*check)(void *context, int fd, uint64_t bytes, struct error *err);
    void *context;
};

/*
 * Writes the tree as cp -r would: into the folder `destination` as `name`, or else at `destination`. No link below
 * it is followed, and only files, folders and symbolic links are made, with no set-id bit. With `refuse_links`, no link
 * in `destination` is followed either. `room` may be null.
 */
int walk_extract(int stream, const char *destination, bool refuse_links, const char *name, const struct walk_room *room,
                 struct error *err);
