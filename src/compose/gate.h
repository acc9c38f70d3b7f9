/* Permission surfaces, and how two of them differ (SPEC-v3 §7.4). Here a surface is a sorted list of lines. */
#pragma once

#include "base/json.h"

/* What `requests` ask for. */
json_t *surface_of(const json_t *requests);

/*
 * [{grant, change: "added" or "removed", widens, words, detail?}], for each line that only one of the two has.
 * `before` may be null. `user_allows` says that the user's own network rules open hosts.
 */
json_t *gate_compare(const json_t *before, const json_t *after, bool user_allows);
/* For a sandbox's own network rules, which may be null. */
bool gate_user_allows(const json_t *user_rules);
bool gate_widens(const json_t *changes);
/* Sets `kits` in each change: the names of those, among a plan's `kits`, whose surface has the line. */
void gate_attribute(json_t *changes, const json_t *kits_before, const json_t *kits_after);

/*
 * The changes as a review shows them: those that widen under the heading `wider`, then the rest under `other`,
 * unless that is null. Safe to print.
 */
char *gate_render(const json_t *changes, const char *wider, const char *other, bool color);
