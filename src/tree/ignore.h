/* Whether a .gitignore names a path. A rule for folders is taken to hold for a file of that name too. */
#pragma once

#include "base/slice.h"

enum {
    IGNORE_MAX_BYTES = 64 << 10, /* a larger file ignores nothing */
};

struct ignore_rules;

/* The rules of `above`, which may be null, and after them those of a file in the folder `path`. They are tree memory. */
const struct ignore_rules *ignore_parse(const struct ignore_rules *above, const char *path, struct slice text);
/* What stands in for a .gitignore where there is no repository: the folders that tools fill with what they can make again. */
const struct ignore_rules *ignore_usual(void);
bool ignore_matches(const struct ignore_rules *rules, const char *path);
