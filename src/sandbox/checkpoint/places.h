/* The folders that get a checkpoint together: a sandbox's writable workspaces, and the git folders that they have elsewhere. */
#pragma once

#include "sandbox/private/views.h"
#include "workspace/checkpoint_call.h"

struct place {
    char *folder;
    char *workspace;  /* the folder itself, or the work tree that it is the git folder of */
    char *repository; /* the other way round; may be null */
    int view;         /* borrowed; -1 unless it is private */

    json_int_t checkpoint; /* the one that an operation goes back to, or 0 */
    json_t *record;        /* of that */
    struct strv paths;     /* the user's, relative to the folder */
};

struct places {
    LIST_TYPE(struct place) list;  /* the first workspace first */
    const struct sandbox *sandbox; /* may be null */
};

void places_free(struct places *places);
#define AUTO_PLACES CLEANUP(places_free)

/* `git_folder` may be null. A workspace that is there already only gains it. */
void places_add_workspace(struct places *places, const char *workspace, const char *git_folder);
void places_remove(struct places *places, size_t index);
/* For a private sandbox, `views` must be its open ones, and last as long as `ret` is used. */
void places_of_sandbox(const struct sandbox *sandbox, const struct private_views *views, struct places *ret);

static inline bool place_is_repository(const struct place *place)
{
    return !streq(place->folder, place->workspace);
}

/* The call with this request, which it takes over. */
struct checkpoint_call place_call(const struct places *places, const struct place *place, json_t *request);
/* The record for a checkpoint of it. */
json_t *place_new_record(const struct places *places, const struct place *place, const char *kind, int64_t time_ms);
/* Its checkpoints, oldest first. A folder that has never had one has an empty list. */
int place_load_records(const struct places *places, const struct place *place, json_t **ret, struct error *err);
