/*
 * Answers the rename calls that a seccomp filter holds, so that a folder can be renamed in an overlay (rebuild.h). This is
 * for a process that does nothing else, since each call may wait for a disk.
 */
#pragma once

#include <linux/seccomp.h>

#include "base/defs.h"

#define RENAMES_PROCESS_NAME "kitbox-renames"

struct renames {
    int notifications;
    int proc;        /* a /proc that lists the callers and this process */
    bool for_server; /* the caller is a VM's file server, and no program of the sandbox */
    unsigned workers;
};

bool renames_is_call(int number);
/* Names this process, blocks its signals, and closes every descriptor but the standard ones, those in `renames` and `kept`. */
void renames_begin(const struct renames *renames, int kept);
/* This process needs every capability in the user namespace that owns the caller's mounts. */
void renames_answer(struct renames *renames, const struct seccomp_notif *held);
/* Waits for the children that are still at work. */
void renames_end(struct renames *renames);
