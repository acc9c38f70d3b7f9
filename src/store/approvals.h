/*
 * The table "approvals": what the user has approved, for each Kit origin. A surface is all that one version of a Kit asks
 * for. The last few are kept, each by itself. Joining them would be unsafe: the user may have accepted a wide allow only
 * because of a deny beside it, and the union with a surface that lacks the deny would approve the allow alone.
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
int approvals_clear(struct error *err);
