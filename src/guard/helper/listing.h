/* The names in a folder, as the sandbox sees them. */
#pragma once

#include "base/defs.h"

struct listed {
    char *name;
    ino_t inode;
    mode_t type;  /* 0 if the filesystem does not tell */
    off_t offset; /* from a hash of the name, so it stays the same however the folder changes */
};

enum {
    LISTING_FIRST_OFFSET = 3 /* those below are for "." and ".." */
};

/* Sorted by offset, and without "." and "..". */
struct listing {
    struct listed *entries;
    size_t count, capacity;
};

void listing_free(struct listing *listing);
#define AUTO_LISTING CLEANUP(listing_free)
int listing_read(const char *path, struct listing *ret);
/* The index of the first entry past `offset`. */
size_t listing_seek(const struct listing *listing, off_t offset);
