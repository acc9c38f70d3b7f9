/* The C face of RE2. */
#pragma once

/* Returns what pattern_matches() does, and sets `ret_problem` when that is negative. */
int re2_match(const char *pattern, const char *text, char **ret_problem);
