/*
 * Carries out a plan. Each step can be repeated, and a new plan after a kill finds what is left to do, because the refs
 * move only once the index is theirs.
 */
#pragma once

#include "sandbox/apply/plan.h"

/* Adds the objects to a repository that the host has. Nothing names them yet, so this changes nothing for the user. */
int deliver_objects(const struct git_plan *plan, struct error *err);
/* All the rest, once the files are there. */
int deliver_refs(const struct git_plan *plan, struct error *err);
