/* A recipe runs on the host, outside every sandbox's rules, so one that others may have written is shown first. */
#pragma once

#include "build/build.h"

/* Remembers, for good, the host's folders that a sandbox can write to. */
int recipe_gate_expose(const json_t *settings, struct error *err);
/* Refuses a path with a link in such a folder: it could lead to another Kit, and to what was approved for that. */
int recipe_gate_check_path(const char *path, struct error *err);

/* As `confirm` in struct build. What passes is not asked about again. */
int recipe_gate_confirm(const struct build *build, struct error *err);
