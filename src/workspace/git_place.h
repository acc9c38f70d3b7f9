/* Finds the git folder of a workspace that does not hold its own. Like git.h, it runs no git. */
#pragma once

#include "store/settings.h"

/* The git folder of `worktree`, if that is a submodule and its git folder agrees. Otherwise null. */
char *git_submodule_repository(const char *worktree);
/* Why git will not work in the sandbox's `workspace` although it does on the host, with the remedy. Otherwise null. */
char *git_explain_unreachable(const struct settings *settings, const struct workspace *workspace);
