/*
 * CPU and memory limits. The cgroups that kitbox makes itself are noted in the data folder first, in a file that
 * their supervisor keeps locked, so that any later command can remove those of a supervisor that was killed.
 */
#pragma once

#include "isolate/isolate.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/* The folder of the process's cgroup in the v1 hierarchy of `controller`, or with null in v2. Null when there is none. */
char *cgroup_of(pid_t pid, const char *controller);

/*
 * Puts `pid` under the limits, and sets `ret_note` to the locked note or leaves it alone. A limit that cannot be
 * applied is an error if it is `firm`, and otherwise gets a line in `shortfalls`.
 */
int cgroup_confine(const struct isolate_limits *limits, pid_t pid, int *ret_note, struct strv *shortfalls,
                   struct error *err);
/* The same for a process that lives only for this trial. */
int cgroup_try(const struct isolate_limits *limits, struct strv *shortfalls, struct error *err);
/* Removes the cgroups of every note that is not locked. */
void cgroup_sweep(void);
