/* The C face of RE2. */
#pragma once

/* 1 when all of `text` matches, 0 when not, and -1 with `ret_problem` set when `pattern` does not compile. */
int re2_match(const char *pattern, const char *text, char **ret_problem);
