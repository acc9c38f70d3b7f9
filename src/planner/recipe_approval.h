/* A recipe runs on the host, outside every sandbox's rules, so one that others may have written is shown first. */
#pragma once

#include "build/build.h"

/* As `confirm` in struct build. What passes is not asked about again. */
int recipe_approve(const struct build *build, struct error *err);
