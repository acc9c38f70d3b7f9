/* The files in a folder that the host's git runs or obeys because a setting names them, such as core.hooksPath. */
#pragma once

#include "base/strv.h"

/* Appends them, relative to `folder`, for each repository in it. `store` keeps what the search has seen. */
void held_paths_find(const char *folder, int store, struct strv *paths);
