/* Reads a repository's files without running git, which would obey them. A sandbox may have written any of them. */
#pragma once

#include "base/buf.h"
#include "base/strv.h"

/* Like read_file_at(), but gives -EINVAL for what is no regular file, without opening it. */
int git_read_file(const char *path, size_t limit, struct buf *out);
/* The real path that the file `name` in `folder` names after `prefix`, or null. */
char *git_read_pointer(const char *folder, const char *name, const char *prefix);
/* The repository of which `worktree` is a linked worktree, if that agrees. Otherwise null. */
char *git_linked_repository(const char *worktree);
