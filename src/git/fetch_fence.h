/*
 * `git fetch` runs git in each submodule for which .gitmodules asks, whatever the index says. Only a setting keeps it
 * out, so the host's config has one for as long as its index has fences (git/index.h). No I/O.
 */
#pragma once

#include "base/buf.h"

/* Both append the changed config, or return false if there is nothing to change. */
bool git_config_fence(struct slice text, struct buf *out);
bool git_config_unfence(struct slice text, struct buf *out);
