/*
 * The two sides see one index with different flags. For the sandbox, hidden files are marked skip-worktree, so that its
 * git sees no change there. For the host, submodules that nothing guards are fenced off (git/index.h).
 */
#pragma once

#include "guard/helper/layers.h"

/*
 * Borrows the file that the sandbox sees in place of the host's index or info/exclude, whose stat() is given, and is all
 * zeros if it is missing. -ENODATA means the host's own.
 */
int index_view_find(const char *path, const struct stat *host, bool is_excludes);
/* Appends the host's form of an index that the sandbox has written. Gives -ENODATA if that is the same. */
int index_view_for_host(const char *path, struct slice written, bool guards_git, struct buf *out, bool *ret_has_fences);
