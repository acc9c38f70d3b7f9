#include "cli/commands.h"
#include "cli/output.h"
#include "sandbox/kitbox.h"

static int run(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = kitbox_find(args->operands.items[0], &sandbox, err);
    if (r < 0)
        return r;
    const struct strv names = { .items = args->operands.items + 1, .len = args->operands.len - 1 };
    return kitbox_fork(&sandbox, &names, &output_names, err);
}

const struct command command_fork = {
    .name = "fork",
    .summary = "Make sandboxes that start from another's present state",
    .usage = "SANDBOX NEW...",
    .completion.sandboxes = true,
    .details = "Each gets the root, volumes, private workspaces, rules and settings of SANDBOX, and is left stopped.\n"
               "SANDBOX is stopped first if it is idle, and refused if it is at work.",
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .run = run,
};
