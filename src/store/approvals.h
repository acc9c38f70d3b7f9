/*
 * What the user has approved, for each Kit origin. The last few surfaces are kept whole and never joined: the
 * union of two would lose a deny that made one of them acceptable.
 */
#pragma once

#include "base/json.h"

/* The approved surfaces, newest first. */
int approvals_load(const char *origin, json_t **ret_surfaces, struct error *err);
/* Records the surface of each of these Kits from a plan, or of none. */
int approvals_record(const json_t *kits, struct error *err);
/* [{origin, time, surfaces}] */
int approvals_list(json_t **ret, struct error *err);
/* Returns -ENOENT when there is none. */
int approvals_revoke(const char *origin, struct error *err);
