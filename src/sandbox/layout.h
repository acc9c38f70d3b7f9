/* From a sandbox's plan to its filesystem: the unpacked layers, its user, and what lands in a workspace. */
#pragma once

#include "image/image.h"
#include "isolate/isolate.h"
#include "store/record.h"

/*
 * Unpacks the plan's layers and checks that they fit together. Fills in `user` and `owners` in the settings, and adds the
 * bundled skills that do not fit to `unmet_skills`.
 */
int layout_prepare(struct sandbox *sandbox, const struct pull_options *pull, json_t *unmet_skills, struct error *err);

/* Tells the user of each file and mount that the Kits put in a workspace. */
int layout_review(const struct sandbox *sandbox, struct error *err);
/* Whether `path` reaches the first workspace only through the link at ~/workspace. */
bool layout_is_below_link(const struct sandbox *sandbox, const char *path);

/* The map with which the sandbox's files were made. */
int layout_map(const struct sandbox *sandbox, struct idmap *ret, struct error *err);
