/*
 * What a private workspace takes from the host's folder as it is now: the paths that its frozen copy leaves out. The
 * whole folder is the view's lowest layer, and a mask of whiteouts above it hides everything else.
 */
#pragma once

#include "base/strv.h"

#define LIVE_FILE "live" /* in the frozen copy's layer: those paths, each ended by a zero byte */

/* The path of a mount below `folder`, or null. */
char *live_find_mount(const char *folder);

/* The others return a negative errno. */

/* Appends what `host` has and `copy` lacks, in the folders of `copy` that are not opaque. */
int live_find(int copy, int host, struct strv *paths);
int live_write(int layer, const struct strv *paths);
int live_read(int layer, struct strv *paths);
/* Adds to the folder `mask` a whiteout for each name that `host` has gained beside `paths` and the folders above them. */
int live_mask(int mask, int host, const struct strv *paths);
