/*
 * What a sandbox costs the host. On both back ends every process of it descends from its supervisor, so the host's
 * /proc tells, with or without a cgroup, and without asking a supervisor that may be stuck.
 */
#pragma once

#include "base/json.h"

/*
 * A task's work. It takes an array of sandboxes with their `id`, and sends {ID: {supervisor, time, cpu, memory}} for
 * those that run: a pid, the milliseconds of base/clock.h and of processor time so far, and bytes.
 */
int usage_measure(const json_t *sandboxes, struct error *err);
