/* Passes a filtered file on to the host, in its harmless form, and keeps the rest for the sandbox. */
#pragma once

#include "guard/helper/drafts.h"

/*
 * `file` has what the sandbox wants at `path`. `lock` is the draft at that path's lock, if the sandbox holds it, and
 * otherwise null. Gives -EPERM for an index or a HEAD that the host must not get.
 */
int publish(const char *path, int file, struct draft *lock);
