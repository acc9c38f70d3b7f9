/* An arg's pattern, in RE2's syntax. */
#pragma once

#include "base/error.h"

/*
 * 1 when `pattern` matches the whole of `text`, 0 when not, -EINVAL when it does not compile, and -E2BIG when
 * it compiles to too much.
 */
int pattern_matches(const char *pattern, const char *text, struct error *err);
