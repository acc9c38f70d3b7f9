#include "cli/commands.h"
#include "sandbox/kitbox.h"

static int run(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = kitbox_find(args->operands.items[0], &sandbox, err);
    if (r < 0)
        return r;
    struct apply_request request = {
        .paths = args->rest,
        .include_held = args_flag(args, "include-held"),
        .yes = args_flag(args, "yes"),
    };
    return kitbox_apply(&sandbox, &request, err);
}

const struct command command_apply = {
    .name = "apply",
    .summary = "Bring the work of a sandbox made with --private into your folder",
    .usage = "SANDBOX [-- PATH...]",
    .completion.sandboxes = true,
    .details =
        "Its changes are merged with yours, and its commits arrive as commits. With a conflict nothing changes.\n"
        "A checkpoint is taken first, for 'kitbox undo'. With PATHs, only those files move.",
    .options = (const struct option[]){ { "yes", 'y', NULL, "Do not ask" },
                                        { "include-held", 0, NULL,
                                          "Also bring the files that your tools run by themselves, such as .envrc" },
                                        { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .takes_rest = true,
    .run = run,
};
