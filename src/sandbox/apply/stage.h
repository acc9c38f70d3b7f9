/*
 * A stage is a bare repository of kitbox's own, which borrows the objects of one of the host's, and gets copies of those
 * that the sandbox has besides. History is compared and merged there, so a dry run writes nothing on the host. Nothing else
 * of the sandbox's git folder is copied: no settings, index of a pack, commit graph or list of other stores.
 */
#pragma once

#include "sandbox/apply/news.h"

struct stage {
    const struct sandbox *sandbox;
    const struct private_views *views;
    const char *work_tree; /* the one for which trees are being merged */

    char *path;
    bool is_sha256;
    struct buf known; /* "^ID" on a line for each ref of the host */
};

void stage_free(struct stage *stage);

/* `stage` has its sandbox and views, and is to be freed after a failure too. `path` must not exist. */
int stage_make(struct stage *stage, const char *path, const struct news *news, struct error *err);

static inline struct git_place stage_place(const struct stage *stage)
{
    return (struct git_place){ .git_dir = stage->path, .is_stage = true };
}

const char *stage_empty_tree(const struct stage *stage);
/* `ids` has one on each line. `ret` gets {id: type} for those that exist. */
int stage_read_types(const struct stage *stage, const struct buf *ids, json_t **ret, struct error *err);
/* Returns 1 or 0. A commit is its own ancestor. */
int stage_is_ancestor(const struct stage *stage, const char *older, const char *newer, struct error *err);
/* Returns how many commits lead to `id` that the host lacks. */
int stage_count_new(const struct stage *stage, const char *id, struct error *err);
/* Likewise those that `older`, which may be null, lacks. */
int stage_count_after(const struct stage *stage, const char *older, const char *id, struct error *err);

/* Packs all that `ids` lead to and the host lacks. It fails if any of that is missing. */
int stage_pack(const struct stage *stage, const struct buf *ids, struct error *err);
/* Gives the host that pack. Its git names each object by its hash, and checks it as `git fsck` would. */
int stage_deliver(const struct stage *stage, const struct news *news, struct error *err);

/* Opens a regular file of the sandbox's, and refuses one for which the disk of the folder `to` has no room. */
int stage_open_source(const struct private_views *views, const char *path, const char *to, uint64_t *ret_size,
                      struct error *err);
/* Appends the names in a folder of the sandbox's. A missing one has none. */
void stage_list_source(const struct private_views *views, const char *path, struct strv *names);
