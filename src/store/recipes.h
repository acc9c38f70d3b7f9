/* The table "recipes": the recipes that may run on the host without a question, by Kit origin and content digest. */
#pragma once

#include "base/error.h"

/* Returns 1 when it is approved, and else 0. */
int recipes_find(const char *origin, const char *digest, struct error *err);
int recipes_add(const char *origin, const char *digest, struct error *err);
int recipes_clear(struct error *err);
