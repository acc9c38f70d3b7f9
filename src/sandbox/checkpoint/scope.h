/* What the SANDBOX|DIR of checkpoint, checkpoints, diff and undo stands for. */
#pragma once

#include "sandbox/checkpoint/places.h"

struct scope {
    struct places places;
    char *sandbox_id; /* only if a sandbox was meant, which may be gone */
    char *below;      /* a folder was meant that lies within the first place: its path from there */

    struct sandbox sandbox;
    struct private_views views;
};

#define SCOPE_INIT                                                                                                     \
    {                                                                                                                  \
        .views = PRIVATE_VIEWS_INIT                                                                                    \
    }
void scope_free(struct scope *scope);
#define AUTO_SCOPE CLEANUP(scope_free)

enum scope_use {
    SCOPE_TO_TAKE,    /* a folder is taken as it is named */
    SCOPE_TO_LIST,    /* it may lie within one that has checkpoints */
    SCOPE_TO_COMPARE, /* it may also stand for the private sandbox that has last worked on it */
};

/*
 * `operand` is null for the current folder. Gives -ENOMSG for a folder that should have checkpoints, and has none. `ret`
 * is to be freed after a failure too, and must not be moved.
 */
int scope_find(const char *operand, enum scope_use use, struct scope *ret, struct error *err);

/* The record with this id or name, of `records`. */
int scope_find_record(const json_t *records, const char *wanted, const char *folder, const json_t **ret,
                      struct error *err);
/*
 * Sets the `checkpoint` of each place, by the id or name of the first one's. With null, that is the latest beginning, and
 * for a private workspace none. Adds the git folders that were taken with them.
 */
int scope_choose_checkpoint(struct scope *scope, const char *wanted, struct error *err);
/* Gives each place those of the user's paths that lie in it, and drops the places that get none. */
int scope_choose_paths(struct scope *scope, const struct strv *paths, struct error *err);
