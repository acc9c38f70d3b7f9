/* Builds a share's covers into its mount tree, on the host's side, for any back end. */
#pragma once

#include "isolate/isolate.h"

/*
 * Replaces `*tree`, a detached copy of the share's source, with one that has the share's covers. The caller is in a
 * mount namespace of its own, from which nothing propagates, and `scratch` is a private folder that is made if missing.
 */
int covers_apply(const struct share *share, const struct idmap *map, const char *scratch, int *tree, struct error *err);
