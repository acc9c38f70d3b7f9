/* How a command is started in a sandbox: its arguments, environment, user and folder. */
#pragma once

#include "caps/sessions/verbs.h"
#include "control/exec.h"
#include "store/record.h"

/* Everything but the arguments. `user` and `overrides` may be null. The result borrows from `sandbox` and `user`. */
int launch_prepare(const struct sandbox *sandbox, const char *user, const json_t *overrides, struct launch *ret,
                   struct error *err);
/* The same with the credentials of `phase`, which is "install" or "runtime". */
int launch_prepare_in(const char *phase, const struct sandbox *sandbox, const char *user, const json_t *overrides,
                      struct launch *ret, struct error *err);

/* Adds the workload's own command, with the user's `args`. */
int launch_add_workload(const struct sandbox *sandbox, const struct invocation *invocation, const struct strv *args,
                        struct launch *launch, struct error *err);
/* Adds a whole command of a Kit, to be started as the agent would be. */
void launch_add_command(const json_t *command, struct launch *launch);
