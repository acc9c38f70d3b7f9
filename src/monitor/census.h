/* One look at every process of the sandbox, through its own /proc. */
#pragma once

#include "base/strv.h"

/* Each process's counts include those of the children that it has waited for. */
struct census {
    uint64_t dirtied; /* bytes bound for a disk */
    uint64_t sent;    /* bytes of all write calls, which is all that is counted for a tmpfs */
    uint64_t kernel_ticks;
    uint64_t opaque_ticks; /* of processes whose writes cannot be read, or whose children's never reach them */
    unsigned ended;        /* processes that wait for their parent, and cannot be read either */
};

void census_list(int proc, struct strv *pids);
/* Returns the folder of a thread of that process that still runs, or -ESRCH. */
int census_open(int proc, const char *pid);

/* Counts a process of the host too, because it writes for the sandbox. */
void census_include(pid_t pid);
struct census census_take(int proc);
/*
 * Raises each out-of-memory score that a process has lowered. With `memory_is_short` it kills such a process instead,
 * since that may lower its score again at once. Returns how many it killed.
 */
unsigned census_restore_scores(int proc, bool memory_is_short);
/* The kernel then kills all the others. */
void census_kill_first(int proc);
