/*
 * The hooks of lifecycle@1. Each one's latest output is kept in the sandbox's folder as hooks/PHASE-N, whose first line
 * says whose it is.
 */
#pragma once

#include "caps/launch.h"

enum {
    HOOK_LOG_LIMIT = 1 << 20,
};

/* The plan's list for `stage`, which is "install", "startup" or "files". */
json_t *hooks_of(const json_t *plan, const char *stage);
/* Runs a stage's hooks in order through the supervisor's connection, and stops at the first that fails. */
int hooks_run(const struct sandbox *sandbox, const char *stage, int dir, int control, struct error *err);
/* Starts a program of the runtime's own as a background hook would be, with its log under `name`. */
int hooks_run_service(const struct launch *launch, const char *name, int dir, int control, struct error *err);

/* [{hook, output}], by stage and then in the order in which they ran. Both are safe to print. */
int hooks_read_logs(int dir, json_t **ret, struct error *err);
