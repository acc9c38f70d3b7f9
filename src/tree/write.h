/*
 * Makes a folder hold another tree. Each file is replaced by a rename, so it is always whole, and folders stay in place.
 * No link is followed. What the folder's own tree leaves out is never touched, since no checkpoint has it.
 */
#pragma once

#include "base/error.h"
#include "tree/node.h"

struct writing {
    int folder, objects;
    const struct node *have; /* just scanned from the folder, and stored */
    const struct node *want;
    /* Holds the files that `want` leaves out, at the same paths. With -1 they are passed over. */
    int originals;
};

/*
 * Goes on after a failure, but then deletes nothing more, and reports the first. A file that has changed since the scan
 * is such a failure.
 */
int tree_write(const struct writing *writing, struct error *err);
