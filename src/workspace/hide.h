/* The globs of --hide, which read like those of .gitignore. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

int hide_check_glob(const char *glob, struct error *err);

/*
 * Appends to `found` the paths in `folders` that a glob matches, and to `unmatched` the globs that match none. Only
 * folders in which a glob can still match are read. One that cannot be read counts as a match.
 */
int hide_find(const struct strv *globs, const struct strv *folders, struct strv *found, struct strv *unmatched,
              struct error *err);
