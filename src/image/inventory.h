/*
 * What one unpacked layer holds, in a form that is searched where it lies: a header, an array of entries,
 * then their strings. Entries are in depth-first order, so a folder's contents follow it, and every parent is
 * present. Paths are "" for the top and "/a/b" below it. No I/O.
 */
#pragma once

#include "base/buf.h"

enum {
    LAYER_MAX_LINKS = 40, /* symbolic links on the way to one path, as in the kernel */
};

enum entry_kind {
    ENTRY_FOLDER,
    ENTRY_FILE,
    ENTRY_SYMLINK,
    ENTRY_FIFO,
    ENTRY_WHITEOUT,
    ENTRY_HARD_LINK, /* in an inventory, always to a file of a lower layer */
    ENTRY_DEVICE,    /* never in an inventory */
};

enum entry_flags {
    ENTRY_IMPLICIT = 1 << 0, /* a folder that the archive only implied */
    ENTRY_OPAQUE = 1 << 1,   /* a folder that hides the contents which lower layers give it */
    ENTRY_SEALED = 1 << 2,   /* an opaque folder, or one inside such a folder */
};

struct inventory_entry {
    uint32_t path, target; /* offsets of strings */
    uint32_t end;          /* the index past everything inside this entry */
    uint16_t mode, uid, gid;
    uint8_t kind, flags;
};

struct inventory {
    const struct inventory_entry *entries;
    size_t count; /* at least 1 */
    struct slice strings;
    bool leans; /* it has an implicit folder or a hard link to a lower layer */
};

/* `bytes` must be aligned for an entry. They come from the unpacker, so no offset in them is trusted. */
bool inventory_parse(struct slice bytes, struct inventory *ret);
void inventory_serialize(const struct inventory *inventory, struct buf *out);

const char *inventory_string(const struct inventory *inventory, uint32_t offset) __attribute__((returns_nonnull));
/* The index of the first entry after the one at `index` that does not lie inside it. */
size_t inventory_skip(const struct inventory *inventory, size_t index);

/* The entry for `path`. If there is none, `ret_hidden` tells whether the layer hides lower ones there. */
const struct inventory_entry *inventory_find(const struct inventory *inventory, const char *path, bool *ret_hidden);
