/* Turns the entries of an OCI layer into a lower folder for overlayfs with `userxattr`. */
#pragma once

#include "image/tree.h"

struct xattr {
    const char *name;
    struct slice value;
};

struct layer_entry {
    const char *path;     /* as the archive spells it, whiteout names included */
    enum entry_kind kind; /* any but ENTRY_WHITEOUT */
    const char *target;   /* of a link */
    struct attributes attributes;
    const struct xattr *xattrs;
    size_t xattr_count;
    int (*write_content)(void *context, int fd, struct error *err); /* may be null for an empty file */
    void *context;
};

/* Writes into the empty folder `root`, which it borrows. With `set_owners`, the caller must be root. */
struct writer *writer_new(int root, bool set_owners) __attribute__((returns_nonnull));
void writer_free(struct writer **writer);
#define AUTO_WRITER CLEANUP(writer_free)

int writer_add(struct writer *writer, const struct layer_entry *entry, struct error *err);
/* Makes `path` a hard link to `source`, a clean path in the layer `source_root`. */
int writer_link_from(struct writer *writer, const char *path, int source_root, const char *source, struct error *err);
/* Gives the folders their attributes and appends the inventory. */
int writer_finish(struct writer *writer, struct buf *inventory, struct error *err);
