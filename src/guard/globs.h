/* Matches the globs of --hide, which read like those of .gitignore, against absolute paths. No I/O. */
#pragma once

#include "base/list.h"

/* One part of a glob between slashes. A state of the match has a flag for each step, which says that it comes next. */
struct glob_step {
    char *pattern;
    size_t glob;
    bool is_literal; /* a part of the folder's own path */
    bool is_last;
};

struct globs {
    LIST_TYPE(struct glob_step) steps;
    bool ignores_case;
};

void globs_free(struct globs *globs);

/*
 * A glob without an inner slash matches at any depth of `folder` outside a `.git`, and any other starts at the folder.
 * One that begins with the folder's own path is taken as that path.
 */
void globs_add(struct globs *globs, const char *folder, const char *glob, size_t number);

/* Fills `next` with the state below `name`, and returns whether a glob ends there. `matched`, by number, may be null. */
bool globs_advance(const struct globs *globs, const bool *state, const char *name, bool *next, bool *matched);
/* The state below `path`. `*ret_matches` tells whether a glob matches that, or a folder above it. */
bool *globs_state_at(const struct globs *globs, const char *path, bool *ret_matches);
