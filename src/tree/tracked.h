/* Whether git tracks something in a folder. One that does is never left out for being ignored. */
#pragma once

#include "base/defs.h"

struct tracked;

/* For the repository whose work tree is `path`, which must last. Its index is read when it is first needed. */
struct tracked *tracked_new(int folder, const char *path) __attribute__((returns_nonnull));
/* `tracked` may be null, and any thread may ask. */
bool tracked_holds_file_in(struct tracked *tracked, const char *path);
