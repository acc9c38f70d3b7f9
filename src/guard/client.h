/*
 * Starts kitbox-guard, the FUSE server that stands between a sandbox and a shared folder. helper/policy.h has its rules.
 *
 * The supervisor starts one for each share that needs it, so that it lies outside the sandbox's PID namespace and
 * limits. The back end then hands it the share's mount, and gets the guard's own mount in return. A guard ends when its
 * channel is closed. If it ends sooner, every use of its mount fails.
 */
#pragma once

#include "base/idmap.h"
#include "guard/plan.h"

#define GUARD_DEVICE "/dev/fuse"
/* In the store: the sandbox's own copies, at their paths relative to the shared folder. */
#define GUARD_COPIES_FOLDER "files"

/* Fails, with the remedy, if this user cannot have a guard. */
int guard_check_device(struct error *err);

struct guard_start {
    const struct guard_plan *plan;
    const char *source; /* the shared folder */
    int store;          /* a folder for what only the sandbox sees */
    bool serves_all;
    bool serves_work_tree;
};

/* Returns the guard's channel. */
int guard_start(const struct guard_start *start, pid_t *ret_pid, struct error *err);
/* For a process in the sandbox's outer user namespace. Returns a mount of all of `backing` as the sandbox may see it. */
int guard_mount(int channel, const struct idmap *map, int backing, struct error *err);
