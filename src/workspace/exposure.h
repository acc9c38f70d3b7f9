/* The host's folders that a sandbox could ever write to. What lies there, links included, may be its work. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "store/settings.h"

/* Records the folders that a sandbox with these settings can write. They stay on record after it is removed. */
int exposure_record(const struct settings *settings, struct error *err);
/* Appends the recorded folders, and the data folder. */
int exposure_list(struct strv *folders, struct error *err);
/* Whether a sandbox could have written to `path`, or to anything below it. True when in doubt. */
bool exposure_touches(const char *path);
/* Refuses a path that leads through a link in a recorded folder, since the user may not have chosen where it ends. */
int exposure_check_path(const char *path, struct error *err);
/* The same, with the `follow` and the result of workspaces_resolve(). */
int exposure_resolve(const char *path, bool follow, char **ret, struct error *err);
/* The same for the folder of an oci: reference. Any other reference passes. */
int exposure_check_layout(const char *ref, struct error *err);
