/* The host folders that a user shares with a sandbox. */
#pragma once

#include "base/json.h"

/* Checks each PATH[:ro] and makes the "workspaces" of a sandbox's settings. */
int workspaces_parse(const struct strv *operands, json_t **ret, struct error *err);

/* The first one's host path, or null. */
static inline const char *workspaces_first(const json_t *settings)
{
    return json_get_str(json_array_get(json_object_get(settings, "workspaces"), 0), "path");
}
