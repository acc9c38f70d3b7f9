/* Changes and omissions (changes_describe() in tree/changes.h) in a few words. The results are the caller's to free. */
#pragma once

#include "base/json.h"

/* "2 added, 1 deleted, git's refs moved", or "" where nothing has changed. */
char *words_for_counts(const json_t *described) __attribute__((returns_nonnull));
/* ".envrc, .vscode/tasks.json and 3 more", or "". */
char *words_for_held(const json_t *described) __attribute__((returns_nonnull));
/* "node_modules/ (large and ignored) and 3 more", or "". It takes a checkpoint's record too. */
char *words_for_uncovered(const json_t *described) __attribute__((returns_nonnull));
