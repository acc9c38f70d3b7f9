/*
 * Where the sandbox's commits bear on its files. A file is settled if it is just as in a commit that the user has got, by a
 * merge of their own, from another fork, or on a branch that they have left. Git has then brought it, and the merge of the
 * files must not bring it again.
 */
#pragma once

#include "sandbox/apply/plan.h"

/* Both add {the host's path: a value as in tree/helper/committed.h} to `settled`. */

/*
 * `conflicts` has the printable paths of files that are in conflict. One that the sandbox has changed further gets the
 * commit's text as its base. It may add conflicts to the plan.
 */
int committed_settle_for_plan(struct git_plan *plan, const json_t *conflicts, json_t *settled, struct error *err);
/* Without a stage, this finds them only where the host has the sandbox's last commit. */
void committed_settle_on_host(const struct private_views *views, const struct news *news, json_t *settled);

/* Appends the host's path of each file that the sandbox's HEAD has changed since the last apply. */
int committed_list_paths(const struct git_plan *plan, struct strv *paths, struct error *err);
