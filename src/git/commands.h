/* The commands that git runs because a setting or a hook names them. No I/O. */
#pragma once

#include "base/slice.h"
#include "base/strv.h"

/*
 * If git hands this setting's value to a shell, appends the words in it that name a program or a script by its path to
 * `programs`, and those that may be the path of any other file to `arguments`. Paths may be relative to the work tree.
 */
void git_command_list_paths(const char *name, const char *value, struct strv *programs, struct strv *arguments);

/* Whether this is what `git lfs install` writes, which runs nothing but the git-lfs on the user's PATH. */
bool git_is_lfs_setting(const char *name, const char *value);
bool git_is_lfs_hook(const char *name, struct slice text);
