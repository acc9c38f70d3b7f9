/* Copies of folders that nobody changes meanwhile. No link is followed, and the disk's reserve is left free. */
#pragma once

#include "base/error.h"

enum {
    TREE_COPY_MAX_DEPTH = 400,
};

enum tree_copy_kind {
    TREE_COPY_EXACT, /* with owners, hard links and extended attributes */
    /* The caller owns the copy, which has no set-id bit or extended attribute, and lacks what the caller cannot read. */
    TREE_COPY_PLAIN,
    /*
     * Both are layers of an overlay, and the one that is copied lies just below the other. The result shows what the two
     * showed together. Files become hard links.
     */
    TREE_COPY_LAYER,
};

/* Copies `name` in the folder `from` to the same name in `to`. A folder that is there already is added to. */
int tree_copy(enum tree_copy_kind kind, int from, int to, const char *name, struct error *err);
/* Fills the empty file `to`. It shares blocks where the filesystem can, and keeps holes. Returns a negative errno. */
int tree_copy_content(int from, int to, off_t size);
