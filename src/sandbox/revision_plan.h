/* Composes Kits that were read again into a plan for the root that a sandbox already has. */
#pragma once

#include "compose/member.h"
#include "store/record.h"

/*
 * `members` are loaded with SOURCE_TO_REVISE, in the order of the plan's Kits. `lock` may be null. The plan has their
 * grants and limits. If something of theirs needs a new root, "outdated" says what, and the hooks, files and commands
 * stay those that the root was made for.
 */
int revision_compose(const struct sandbox *sandbox, struct members *members, const json_t *lock, const json_t *env,
                     json_t **ret_plan, struct error *err);
