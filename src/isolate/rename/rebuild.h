/*
 * An overlay that is mounted without privileges cannot rename a folder that has a part in a lower layer. This puts a new
 * folder with the same contents and attributes in its place, which lies in the upper layer alone.
 */
#pragma once

#include "base/defs.h"

#define REBUILD_SUFFIX ".kitbox-moving"

struct rebuild {
    /* Asked between the steps. The work ends early, with every file in its place, once it returns false. */
    bool (*is_wanted)(const void *context);
    const void *context;
};

/*
 * Rebuilds the folder `name` in `parent`, by ordinary calls with this process's rights. Does nothing to a folder that
 * needs no rebuilding, or to a file. Returns a negative errno, and then everything is where it was.
 */
int rebuild_folder(const struct rebuild *rebuild, int parent, const char *name);
