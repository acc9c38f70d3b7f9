/*
 * --clone: a private clone, kept with the sandbox, stands at the first workspace's path. Once the sandbox has had it,
 * only the sandbox's own git runs there. fetch.h gets the work out again.
 */
#pragma once

#include "store/record.h"

/* Whether a draft's settings go with --clone. Like the next three, it does nothing without that option. */
int clone_check_request(const struct settings *settings, struct error *err);
/* With the submodules and the LFS objects that the original has. */
int clone_make(const struct sandbox *sandbox, struct error *err);
/* After the first start: has the sandbox's git-lfs put the content in the place of its pointers, or says why not. */
void clone_check_out_lfs(const struct sandbox *sandbox);
