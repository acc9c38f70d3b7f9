/* The room on each of the host's disks that no sandbox may take. */
#pragma once

#include <sys/statfs.h>

#include "base/error.h"

/* What is free of a disk's bytes, or of its inodes. Both are 0 where the filesystem does not count them. */
struct disk_room {
    uint64_t free, reserve;
};

/* Says whether KITBOX_DISK_RESERVE can be used. */
int disk_reserve_check(struct error *err);
struct disk_room disk_room_bytes(const struct statfs *disk);
struct disk_room disk_room_inodes(const struct statfs *disk);
/* For a program that writes on a sandbox's behalf: whether the disk of `path` has nothing left but its reserve. */
bool disk_reserve_is_reached(const char *path);

/*
 * How much of a disk a copy out of a sandbox must leave free. Usually that is the reserve. But a user may need to
 * rescue work when the disk is already short, so a copy may always use half of what was free when it first wrote to
 * that disk. It starts zeroed.
 */
struct disk_floor {
    bool is_known;
    fsid_t disk;
    uint64_t bytes, inodes;
};

/* How many bytes the copy may still write to the disk of `fd`; UINT64_MAX if it has no reserve. */
uint64_t disk_floor_spare(struct disk_floor *floor, int fd);
/* Fails unless that is at least `bytes`, and there is room for a file. */
int disk_floor_check(struct disk_floor *floor, int fd, uint64_t bytes, struct error *err);
