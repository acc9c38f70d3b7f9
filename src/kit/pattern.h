/* RE2, which lives in a module of its own because loading the C++ runtime would slow every start. */
#pragma once

#include "base/error.h"

/* 1 when `pattern` matches the whole of `text`, 0 when not, and -EINVAL when it does not compile. */
int pattern_matches(const char *pattern, const char *text, struct error *err);
