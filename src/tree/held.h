/* The files that a tool on the host runs by itself, when the user merely enters or opens the folder, or uses git there. */
#pragma once

#include "tree/node.h"

struct held_rules {
    struct strv paths; /* sorted: what the repository's own settings name, such as core.hooksPath */
    /* The trees that are compared, of which some may be null. A folder may be a repository in one, and not in another. */
    const struct node *trees[3];
};

/* Also true of a leaf in the place of such a file's folder, since it may be a link to one. */
bool held_matches(const struct held_rules *rules, const char *path);
/* Adds what the links among the held files of `top` lead to, since an edit there is one of the held file. */
void held_add_link_targets(struct held_rules *rules, const struct node *top, int folder, const char *folder_path);
