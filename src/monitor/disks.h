/* The disks that a sandbox can write to, and how much of each one's reserve it has taken. */
#pragma once

#include "linux/disk_reserve.h"
#include "monitor/census.h"

/* Losses within the reserve that may be the sandbox's doing. */
struct suspicion {
    uint64_t amount;
    int64_t since_ms;
    uint64_t lost;                  /* meanwhile, by any program */
    uint64_t kernel_ticks, written; /* by the sandbox meanwhile */
};

/* A disk's bytes, or its inodes. */
struct gauge {
    struct disk_room room;
    uint64_t lost;  /* in the last step */
    uint64_t taken; /* of the reserve, by this sandbox */
    struct suspicion suspicion;
};

struct disk {
    char *path;
    int fd;
    dev_t device;
    bool in_memory;
    bool had_room;      /* beyond its reserve, at some time in this run */
    uint64_t unwritten; /* see wire/monitor.h */
    struct gauge bytes, inodes;
};

struct disks {
    struct disk *items;
    size_t count;
    struct strv folders;
    struct census census;
    int64_t looked_at, looked_before; /* by the clock that stamps files */
    int64_t opaque_until;
    int64_t ticked_at;   /* when the sandbox was last seen to have run in the kernel */
    unsigned tick_count; /* how often, in close succession */
};

/* Adds the disk of `path` and those that are mounted below it, each once. */
void disks_add(struct disks *disks, const char *path, uint64_t unwritten);
bool disks_include(const struct disks *disks, dev_t device);
/* Reads what is free. Returns whether any disk has less than before. */
bool disks_measure(struct disks *disks);
/* Charges the last step's losses to the sandbox as far as it has caused them. Returns a disk that it is filling, or null. */
const struct disk *disks_charge(struct disks *disks, int proc);
/* How long the fastest writer needs before the next look matters. */
int64_t disks_safe_ms(const struct disks *disks);
/* Names the disk and what is left of it. */
char *disk_describe(const struct disk *disk) __attribute__((returns_nonnull));
