/* Transient scopes on a host that runs systemd. A scope is a cgroup that systemd removes once it is empty. */
#pragma once

#include "base/error.h"

/* 0 is no limit. */
struct scope_limits {
    uint64_t memory_bytes, millicpus;
};

bool systemd_is_running(void);

/* Moves `pid` into the new scope `unit`, of the system's manager for root and otherwise of the user's, and waits. */
int systemd_start_scope(const char *unit, pid_t pid, struct scope_limits limits, struct error *err);

/*
 * When a unit stops, systemd kills every process that was started from it. This moves `pid`, a child of ours, out of
 * our unit into the new scope `unit`, unless it is likely to live longer where it is.
 */
int systemd_leave_unit(const char *unit, pid_t pid, struct error *err);
/* The service that `pid` would be killed with, or null when it is in a scope or systemd does not run. */
char *systemd_service_of(pid_t pid);
