/*
 * Which of git's settings a sandbox may give the host. Only listed ones pass, because git and its add-ons keep gaining
 * settings that name a program. Settings are in the form of git/config.h. No I/O.
 */
#pragma once

#include "base/json.h"

/*
 * Whether a repository that the sandbox has made may have this setting. It may name remotes, since the user had none
 * there before. `path` is that of the file, relative to the outermost git folder.
 */
bool git_setting_is_harmless(const char *path, const char *name, const json_t *values);
/* Whether it says who makes a commit. */
bool git_setting_is_identity(const char *name);

/*
 * The changes to `host` that bring it as near to `wanted` as is safe. In a repository of the user's own, none of them
 * removes a setting other than a branch's, adds a place to push to, or replaces an identity or a branch's remote.
 */
json_t *git_settings_to_pass(const char *path, const json_t *host, const json_t *wanted, bool is_users);

/* The changes from `base` to `ours`, without those of settings that `theirs` has changed too. */
json_t *git_settings_to_keep(const json_t *base, const json_t *ours, const json_t *theirs);
