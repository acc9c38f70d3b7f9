#include "cli/commands.h"
#include "sandbox/kitbox.h"

static int run(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = kitbox_find(args->operands.items[0], &sandbox, err);
    return r < 0 ? r : kitbox_fetch(&sandbox, err);
}

const struct command command_fetch = {
    .name = "fetch",
    .summary = "Fetch the commits of a sandbox made with --clone or --private",
    .usage = "SANDBOX",
    .completion.sandboxes = true,
    .details = "Its branches arrive in your repository as sandbox-SANDBOX/BRANCH, and its tags and other refs below\n"
               "sandboxes/SANDBOX/. LFS content and the commits of submodules come too, and what stays is named. Your\n"
               "own branches, tags and files stay as they are. A sandbox with a clone is started if need be, and\n"
               "must have git.",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
