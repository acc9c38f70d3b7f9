/* The three-way merge of a private workspace into the host's folder. It gives new trees, and writes to no folder. */
#pragma once

#include "base/json.h"
#include "tree/held.h"

struct merge {
    const struct node *base, *host, *sandbox;
    const struct strv *paths;
    const struct held_rules *held; /* what is not to be merged; null for nothing */
    int objects;
    /* Appends the merge of three texts. Returns 0 where they conflict, or are no text, and else 1. */
    int (*merge_text)(struct slice base, struct slice host, struct slice sandbox, struct buf *out);
    /* The `merged_texts` of a merge that was written only in part, or null. */
    const json_t *unfinished;

    const struct node *result;   /* what the host's folder is to hold */
    const struct node *new_base; /* the base, with the sandbox's side of all that was merged */
    json_t *conflicts;           /* [{path, why}] */
    json_t *skipped;             /* [path]: ignored binary files that both sides changed, which are no conflict */
    json_t *merged_texts;        /* {digest of a path and its merged contents: hash of the sandbox's} */
};

/* The caller makes the three JSON values, and frees them. It fails only if the store does. */
int tree_merge(struct merge *merge);
/* A tree of the names in which `after` differs from `before`, for the `cover` of a scan. Null if there are none. */
const struct node *tree_of_differences(const struct node *before, const struct node *after);
