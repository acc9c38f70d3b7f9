#include "kit/pattern.h"

#include "kit/pattern_re2.h"

int pattern_matches(const char *pattern, const char *text, struct error *err)
{
    AUTO_FREE char *problem = NULL;
    int r = re2_match(pattern, text, &problem);
    return r < 0 ? error_set(err, r, "not a valid RE2 pattern: %s", problem ?: "out of memory") : r;
}
