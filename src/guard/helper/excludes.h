/*
 * A hidden file looks empty, and `git add -A` would commit it so. In the sandbox's view of info/exclude, a block of
 * patterns therefore follows the user's own, and makes git ignore the hidden files that it does not track.
 */
#pragma once

#include "guard/helper/layers.h"

/* Appends the sandbox's form of the host's `text`. False if that is the same. */
bool excludes_for_sandbox(const char *path, struct slice text, struct buf *out);
/* Appends what the sandbox has written, without the block. */
void excludes_for_host(struct slice written, struct buf *out);
