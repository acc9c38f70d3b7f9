/* One change as `git diff` would print it. Call git_libgit2_init() first. */
#pragma once

#include "tree/changes.h"

enum {
    PATCH_MAX_FILE_BYTES = 8 << 20 /* a larger file counts as binary */
};

struct patch_style {
    bool is_colored;
    bool is_for_terminal; /* control characters are spelled out */
    const char *prefix;   /* of each path */
};

struct patch_counts {
    size_t added, removed; /* lines */
    bool is_binary;
};

/* `before` and `after` are the contents; `data` is null where they are not known. Returns a negative errno. */
int patch_format(const struct change *change, struct slice before, struct slice after, const struct patch_style *style,
                 struct buf *out, struct patch_counts *ret);
/* For `merge_text` in tree/merge.h. */
int patch_merge_text(struct slice base, struct slice host, struct slice sandbox, struct buf *out);
