/* A recipe runs on the host, outside every sandbox's rules, so one that others may have written is shown first. */
#pragma once

#include "build/build.h"

/* Remembers, for good, the workspaces that a new sandbox can write to. */
int recipe_gate_expose(const json_t *settings, struct error *err);

/* As `confirm` in struct build. */
int recipe_gate_confirm(const struct build *build, struct error *err);
/* Notes that the user has had this recipe built. */
int recipe_gate_record(const struct build *build, struct error *err);
