/*
 * The store of one folder's checkpoints. It holds:
 *
 *   folder.json         {format, path, identity}
 *   records/ID.json     a checkpoint
 *   objects/            tree/objects.h
 *   cache               tree/cache.h
 *   folders             the cache of the search for repositories (workspace/held_paths.h)
 *   swept               the newest checkpoint's id at the last expiry
 *   views/VIEW.base     for a private workspace: the name of its base's tree. VIEW begins with the sandbox's id
 *   views/VIEW.began    an empty file with the time at which the copy was made
 *   views/VIEW.cache    the cache of its scans
 *   views/VIEW.merging  the `merged_texts` of an apply that has not finished (tree/merge.h)
 *   views/VIEW.refs     its repositories' refs at the last apply, unless that was taken back (sandbox/apply/state.h)
 *
 * A checkpoint is {format, id, time, kind, tree, added, settled, uncovered, reasons, uncoveredCount}, and perhaps {name,
 * sandbox, sandboxId, workspaces, repository}:
 *
 *   time      in milliseconds. It is the same for all folders that were taken together
 *   kind      one of the words below
 *   added     the bytes by which it made the store grow
 *   settled   no sandbox was running that could have planted anything for git to run
 *   uncovered the first few paths that it leaves out, with their `reasons`
 *   workspaces  those of its sandbox that have checkpoints
 *   repository  the git folder that the workspace has elsewhere, which has checkpoints of its own
 *   view      only for one of a private workspace, with `base`, the name of its base's tree then
 *   owner     only as root: the folder's user and group
 *   bases     only before an undo that takes back an apply: {view: the name of its base's tree}
 *   applied   only before an apply: the view that it came from, with the `base` before it
 *
 * Whoever changes the store holds the lock on its folder. Writing the record is the step that makes a checkpoint.
 */
#pragma once

#include "base/json.h"

#define STORE_FOLDER_FILE "folder.json"
#define STORE_RECORDS "records"
#define STORE_OBJECTS "objects"
#define STORE_CACHE "cache"
#define STORE_FOLDERS "folders"
#define STORE_SWEPT "swept"
#define STORE_VIEWS "views"
#define VIEW_BASE ".base"
#define VIEW_BEGAN ".began"
#define VIEW_CACHE ".cache"
#define VIEW_MERGING ".merging"
#define VIEW_REFS ".refs"

#define CHECKPOINT_START "start"
#define CHECKPOINT_RUN "run"
#define CHECKPOINT_DURING "during"
#define CHECKPOINT_END "end"
#define CHECKPOINT_MANUAL "manual"
#define CHECKPOINT_UNDO "undo"
#define CHECKPOINT_APPLY "apply"

enum {
    CHECKPOINT_FORMAT = 1,
    CHECKPOINT_MAX_COUNT = 200,
    CHECKPOINT_MAX_DAYS = 30,
};

/* Oldest first. One that a power cut has damaged is left out, and one of a newer kitbox is an error. */
int records_load(int store, json_t **ret, struct error *err);
/* The same for only the last `most`, which is quicker. */
int records_load_newest(int store, size_t most, json_t **ret, struct error *err);
/* Gives `record` the next id and its format, and appends it to `records`. */
int records_add(int store, json_t *records, json_t *record, struct error *err);
int records_remove(int store, const json_t *record, struct error *err);

/* Whether it is of that view or, for null, of the host's folder. */
bool record_is_of(const json_t *record, const char *view);
/* Whether `diff` and `undo` go back to it unless told otherwise. */
bool record_is_beginning(const json_t *record);
const json_t *records_find_id(const json_t *records, json_int_t id);
const json_t *records_newest(const json_t *records, const char *view);

char *view_file(const char *view, const char *suffix) __attribute__((returns_nonnull));
