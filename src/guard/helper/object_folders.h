/*
 * The sandbox has each repository's objects/ without the guard, for speed. If it closed that folder to the user, the
 * host's git would pass over the repository, and could take one that was planted beside it. So the folder's owner and
 * mode are put back as soon as they change.
 */
#pragma once

#include "base/strv.h"

/* Returns a descriptor that is readable after such a change, or a negative errno. */
int object_folders_watch(const struct strv *paths, const char *source);
void object_folders_repair(void);
