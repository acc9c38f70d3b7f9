/* Three-way merges of git's trees on a stage. They go path by path, like that of the files, so that both agree. */
#pragma once

#include "sandbox/apply/stage.h"

/*
 * Changes are {path: {old?, new?}}, where each is "MODE ID". This reads them from the raw output of git's diff commands
 * with -z. Returns false if a path is unmerged.
 */
bool merge_parse_changes(struct slice raw, json_t *changes);
/* Between two commits or trees. */
int merge_list_changes_at(struct git_place place, const char *from, const char *to, json_t *changes, struct error *err);

static inline int merge_list_changes(const struct stage *stage, const char *from, const char *to, json_t *changes,
                                     struct error *err)
{
    return merge_list_changes_at(stage_place(stage), from, to, changes, err);
}

/*
 * Both lists start from the same tree. `entries` gets {path: "MODE ID" or null} for what must be done on top of `ours`,
 * `conflicts` the paths for which that cannot be told, and `blobs` a line with the id of each file that was merged.
 */
int merge_changes(const struct stage *stage, const json_t *ours, const json_t *theirs, json_t *entries,
                  struct strv *conflicts, struct buf *blobs, struct error *err);
/* Appends the input of `git update-index -z --index-info`. */
void merge_format_entries(const struct stage *stage, const json_t *entries, struct buf *out);

/* Of three commits. `ret` gets a tree's id, unless there are conflicts, or `theirs` adds nothing to `ours`. */
int merge_commits(const struct stage *stage, const char *base, const char *ours, const char *theirs, char **ret,
                  struct strv *conflicts, struct error *err);
