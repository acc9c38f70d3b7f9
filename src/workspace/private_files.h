/*
 * The files of a private workspace, against the host's. `folder` is the workspace's path on the host, and `view` a
 * descriptor for the top of the mount through which the sandbox sees it.
 *
 * The base is what both sides had in common when the copy was made, or when they were last brought together. It is kept
 * with the folder's checkpoints. No function here compares or applies what lies in a `.git`.
 */
#pragma once

#include "store/record.h"

/*
 * Takes a checkpoint of `folder` as the sandbox's base, and fills the empty folder `layer` with it, to be a lower layer
 * of the view. Its files belong to the caller, and are hard links into the store, so nothing may ever write to them.
 * If the checkpoint left something out, `*ret_needs_host` is set: `folder` itself must then lie below `layer`, whose
 * folders are opaque except on the way to what was left out.
 */
int private_files_begin(const struct sandbox *sandbox, const char *folder, int layer, bool *ret_needs_host,
                        struct error *err);
/* Gives a fork the bases of its parent. */
int private_files_fork(const struct sandbox *parent, const struct sandbox *fork, struct error *err);

/*
 * What the sandbox has changed and not applied: {changes: [{path, change, held, from?}], uncovered: [path]}. Paths are
 * printable, and relative to the folder.
 */
int private_files_list(const struct sandbox *sandbox, const char *folder, int view, json_t **ret, struct error *err);

/*
 * Writes the base's version of `path` to `file`. Returns its st_mode, or 0 if the base has no file or link there, and gives
 * -ENODATA if it was left out.
 */
int private_files_read_base(const struct sandbox *sandbox, const char *folder, int view, const char *path, int file,
                            struct error *err);

struct private_apply {
    const struct strv *paths; /* relative to the folder; null or empty for all */
    bool include_held;
    bool dry_run;
    bool is_idle;           /* the caller will write nothing itself, so only a change of files needs a checkpoint */
    const char *expected;   /* the `state` of a dry run, or null. It returns -EAGAIN if the view has changed since */
    const char *repository; /* the folder's git folder elsewhere, if that has a checkpoint for `undo` to take along */
    int64_t time_ms;        /* of both checkpoints */
    int settled;            /* 0, or a file that lists what git has brought already (tree/helper/committed.h) */
};

/*
 * Merges the sandbox's changes into the host's folder, after a checkpoint of that, and moves the base on. The result is
 * that of private_files_list() with `conflicts: [{path, why}]`, `state`, and `checkpoint` if anything was written. With a
 * conflict nothing is written. `skipped` lists the ignored binary files that both sides changed, which are no conflict: the
 * host's stay, and the sandbox's stay unapplied.
 * After a kill or a failure, the same call finishes the job.
 */
int private_files_apply(const struct sandbox *sandbox, const char *folder, int view, const struct private_apply *how,
                        json_t **ret, struct error *err);
