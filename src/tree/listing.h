/*
 * A tree as objects. A folder's listing has, for each child in order: its kind and omission in a byte each; its mode, user
 * and group in four bytes each, and its size in eight, all little-endian; its hash; and its name with a NUL. In place of
 * the hash, what is left out has a file's time in nanoseconds, and its inode.
 * A tree is named by a listing whose one child is the top.
 */
#pragma once

#include "tree/node.h"

enum {
    LISTING_MAX_BYTES = 1 << 30
};

/* Gives each folder that lacks one its hash, and stores its listing. `objects` may be -1. */
int tree_seal(int objects, const struct node *top, struct hash *ret);
/* What `like` has too is shared with that, and not read. Gives -EBADMSG if a listing is missing or damaged. */
int tree_load(int objects, const struct hash *name, const struct node *like, const struct node **ret);

/* Reads the children of `folder`, but not theirs. Their names point into `bytes`. Free them with free(). */
bool listing_parse(struct slice bytes, struct node *folder);
/* Whether a folder can hold this name. */
bool listing_name_is_sound(struct slice name);
