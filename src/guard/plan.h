/* What a sandbox's guards enforce, by name. All paths are the host's, absolute and without links. */
#pragma once

#include "base/buf.h"
#include "base/strv.h"

#define GUARD_NO_WORK_TREE "-"

struct guard_plan {
    struct strv globs, glob_folders; /* each glob of --hide applies in each of these folders */
    struct strv hidden, read_only;
    struct strv pinned; /* cannot be renamed or removed, nor can any folder above them */

    struct strv git_folders, work_trees; /* in pairs */
    struct strv kept;       /* files and folders of a work tree that git obeys. The sandbox changes only a copy */
    struct strv pointers;   /* `.git` files, also those that a submodule does not have yet */
    struct strv submodules; /* the folders in which the host's git meets only what is guarded */
    struct strv unguarded;  /* shared folders in which the sandbox may do with git what it likes */
    /* Folders that are mounted on their own. The guard follows one when a folder above it is renamed. */
    struct strv anchors;
    struct strv served_trees;   /* those among them that are no git folders */
    struct strv object_folders; /* those that the sandbox reaches past the guard */
    struct strv users_settings; /* the parts of an identity that the user has set outside any repository */
};

void guard_plan_free(struct guard_plan *plan);
#define AUTO_GUARD_PLAN CLEANUP(guard_plan_free)

/* Paths need not be UTF-8, so a plan does not travel as JSON. */
void guard_plan_encode(const struct guard_plan *plan, struct buf *out);
bool guard_plan_decode(struct slice bytes, struct guard_plan *ret);
