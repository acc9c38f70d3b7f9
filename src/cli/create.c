#include <stdio.h>

#include "cli/commands.h"
#include "cli/draft.h"
#include "sandbox/create/naming.h"

static int run(const struct args *args, struct error *err)
{
    const struct strv workspaces = { .items = args->operands.items + 1, .len = args->operands.len - 1 };
    AUTO_SANDBOX struct sandbox draft = { 0 }, existing = { 0 };
    int r = draft_from_args(args, args->operands.items[0], &workspaces, &draft, err);
    if (r >= 0)
        r = draft_read_environment(args, &draft.settings, &draft, err);
    if (r < 0)
        return r;
    /* Before anything is fetched or approved. */
    r = naming_find(draft.name, &existing, err);
    if (r != -ENOENT)
        return r < 0 ? r : sandbox_name_taken(draft.name, err);

    AUTO_CLOSE int control = draft_create(args, &draft, err);
    if (control < 0)
        return control;
    puts(draft.name);
    return 0;
}

const struct command command_create = {
    .name = "create",
    .summary = "Make a sandbox and leave it running",
    .usage = "WORKLOAD [WORKSPACE[:ro]...]",
    .details = "Prints the sandbox's name. It stops itself 30 s after its last command, and 'exec' starts it again.",
    .options = draft_create_options,
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run,
};
