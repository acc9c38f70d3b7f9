/* From a sandbox's plan to its filesystem: the unpacked layers, its user, and what the back end must mount. */
#pragma once

#include "image/image.h"
#include "isolate/isolate.h"
#include "store/record.h"

/*
 * Unpacks the plan's layers and checks that they fit together. Fills in the settings "user" and "owners", and adds the
 * bundled skills that do not fit to `unmet_skills`.
 */
int layout_prepare(struct sandbox *sandbox, const struct pull_options *pull, json_t *unmet_skills, struct error *err);

/* Tells the user of each file and mount that the Kits put in a workspace. */
void layout_review(const struct sandbox *sandbox);

/* Fills a zeroed `spec`, which lasts as long as the supervisor. */
int layout_describe(const struct sandbox *sandbox, struct isolate_spec *spec, struct error *err);

/* The map with which the sandbox's files were made. */
int layout_map(const struct sandbox *sandbox, struct idmap *ret, struct error *err);
