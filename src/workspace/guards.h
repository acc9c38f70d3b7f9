/* The guards (guard/client.h) of one sandbox. */
#pragma once

#include "guard/plan.h"
#include "isolate/isolate.h"
#include "store/record.h"

/* Starts one for each share that is to have one. */
int guards_start(const struct sandbox *sandbox, const struct guard_plan *plan, struct isolate_spec *spec,
                 struct error *err);
/* Ends those that were started, and waits for them. */
void guards_stop(struct isolate_spec *spec);
/* Whether the sandbox has changed its own copy of anything at or below `path`, in the shared `folder`. */
bool guards_have_copy(const struct sandbox *sandbox, const char *folder, const char *path);
/* Appends the folders in `git_folder` that are not git's own, and in which the sandbox has copies. */
void guards_list_add_ons(const struct sandbox *sandbox, const char *folder, const char *git_folder, struct strv *paths);
