/* The names in a folder, as the sandbox sees them. */
#pragma once

#include "base/defs.h"

struct listed {
    char *name;
    ino_t inode;
    mode_t type; /* 0 if the filesystem does not tell */
};

/* Without "." and "..". */
struct listing {
    struct listed *entries;
    size_t count, capacity;
};

void listing_free(struct listing *listing);
#define AUTO_LISTING CLEANUP(listing_free)
int listing_read(const char *path, struct listing *ret);
