/* A sandbox as a command line describes it, and the steps from there to one that can be started. */
#pragma once

#include "cli/command.h"
#include "image/image.h"
#include "store/record.h"

/* What `run`, `create` and `recreate` share, and what the first two add. */
extern const struct cli_option draft_plan_options[];
extern const struct cli_option draft_create_options[];

/* Fills a zeroed `draft` with an id, a name and settings. Nothing is read but the workspaces. */
int draft_from_args(const struct args *args, const char *workload, const struct strv *workspaces, struct sandbox *draft,
                    struct error *err);
/* Stores -e and --env-file, for the sandbox that has `settings`: the draft itself, or one that is reused. */
int draft_read_environment(const struct args *args, const struct settings *settings, struct sandbox *draft,
                           struct error *err);

/* Adds each --hide to the globs that `settings` has. */
int draft_add_hidden(const struct args *args, struct settings *settings, struct error *err);
/* Stores those of draft_plan_options that a later recreate keeps, apart from the Kits and their args. */
int draft_store_plan_options(const struct args *args, struct settings *settings, struct error *err);

/* Makes the plan, has it approved, and fetches its layers. `previous` is the plan that it replaces, or null. */
int draft_complete(const struct args *args, const json_t *previous, struct sandbox *draft, struct error *err);

/* Completes and starts a new sandbox. Returns a connection to its supervisor. */
int draft_create(const struct args *args, struct sandbox *draft, struct error *err);

/* The reference as it is stored: one that names a path no longer depends on the working folder. */
char *draft_reference(const char *reference);
