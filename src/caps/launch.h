/* How a command is started in a sandbox: its arguments, environment, user and folder. */
#pragma once

#include "caps/sessions/verbs.h"
#include "store/record.h"

struct launch {
    const struct sandbox *sandbox;
    struct strv argv;
    json_t *env;
    json_t *declared; /* for a hook, the variables that it may see */
    const char *user;
    const char *cwd; /* null for the user's home, where a relative one starts too */
};

void launch_free(struct launch *launch);
#define AUTO_LAUNCH CLEANUP(launch_free)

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
void launch_add_command(const struct sandbox *sandbox, const json_t *command, struct launch *launch);
