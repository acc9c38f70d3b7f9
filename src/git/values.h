/* Git refuses to do anything while a setting that it reads has a value that it does not know. No I/O. */
#pragma once

#include "base/json.h"

/* Whether `name` is a setting that runs nothing and names no place, and git accepts each of these values for it. */
bool git_preference_is_valid(const char *name, const json_t *values);
