/* Reads the contents that a scan found changed. */
#pragma once

#include "tree/scan.h"

struct capture_limits {
    uint64_t file_bytes;  /* outside git's folders */
    uint64_t total_bytes; /* of all files that the tree covers */
    uint64_t new_bytes;   /* that the disk has room for */
};

/*
 * Gives each file and link its hash, and stores it unless `objects` is -1. Past a limit the largest files are left out,
 * and git's last. It fails only if the store does.
 */
int capture_contents(const struct scan *scan, struct node *top, int objects, struct capture_limits limits);
