/* The user's own network rules, as `network proxy`, `run` and `create` take them from a command line. */
#pragma once

#include "cli/command.h"
#include "store/record.h"

/* The options that all three share. */
extern const struct cli_option network_rule_options[];

/* Changes the stored rules, also those of a running sandbox. `sandbox` is loaded again. */
int network_edit_stored(const struct args *args, struct sandbox *sandbox, struct error *err);
/* The same for a `run` that reuses `sandbox`, if it has any of the options. */
int network_edit_repeated(const struct args *args, struct sandbox *sandbox, struct error *err);
/* For a sandbox that has its plan but is not stored yet. `explain` prints what a rule does less than it seems to. */
int network_edit_draft(const struct args *args, struct sandbox *draft, bool explain, struct error *err);
