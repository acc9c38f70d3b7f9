/* What the selected requests of all Kits come to (SPEC-v3 §9.5, and each type's page). */
#pragma once

#include "base/json.h"

/*
 * Refuses with every conflict. `complete` says that no Kit is yet to come. Warnings are appended to `warnings`.
 * Requests of unknown types are left out.
 */
int merge_requests(const json_t *requests, bool complete, json_t *warnings, json_t **ret_merged, struct error *err);
