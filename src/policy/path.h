/* Paths and path globs, each held as all the ways in which a server might read it. */
#pragma once

#include "base/slice.h"
#include "base/strv.h"

enum {
    PATH_MAX_READINGS = 64,
    PATH_MAX_GLOB = 1024,
};

/*
 * Fills the empty list `readings` from a request's target or a glob. The first is the path as it was written.
 * False when there are more than PATH_MAX_READINGS.
 */
bool path_read(struct slice target, struct strv *readings);

/* For a deny: some reading matches, in either letter case, with or without a trailing slash. */
bool path_could_match(const struct strv *glob, const struct strv *path);
/* For an allow: the path matches as it was written, and in every other reading too. */
bool path_must_match(const struct strv *glob, const struct strv *path);
