/* start, stop and rm: one step for each sandbox named. */
#include <stdio.h>

#include "cli/commands.h"
#include "sandbox/kitbox.h"

/* One that fails does not keep the others from their turn. */
static int for_each_sandbox(const struct args *args,
                            int (*step)(const struct args *args, struct sandbox *sandbox, struct error *err))
{
    int status = 0;
    STRV_EACH(name, &args->operands) {
        AUTO_ERROR struct error err = { 0 };
        AUTO_SANDBOX struct sandbox sandbox = { 0 };
        int r = args->command == &command_start ? kitbox_find(name, &sandbox, &err)
                                                : kitbox_find_even_damaged(name, &sandbox, &err);
        if (r == -ENOENT && args_flag(args, "force"))
            continue;
        if (r == 0 && step(args, &sandbox, &err) == 0) {
            puts(sandbox.name);
        } else {
            status = err.refused && status != EXIT_FAILED ? EXIT_REFUSED : EXIT_FAILED;
            error_print(&err);
        }
    }
    return status;
}

static int start_one(const struct args *args, struct sandbox *sandbox, struct error *err)
{
    return kitbox_start(sandbox, args_flag(args, "yes"), err);
}

static int stop_one(UNUSED const struct args *args, struct sandbox *sandbox, struct error *err)
{
    return kitbox_stop(sandbox, err);
}

static int remove_one(const struct args *args, struct sandbox *sandbox, struct error *err)
{
    return kitbox_remove(sandbox, args_flag(args, "force"), err);
}

static int run_start(const struct args *args, UNUSED struct error *err)
{
    return for_each_sandbox(args, start_one);
}

static int run_stop(const struct args *args, UNUSED struct error *err)
{
    return for_each_sandbox(args, stop_one);
}

static int run_rm(const struct args *args, UNUSED struct error *err)
{
    return for_each_sandbox(args, remove_one);
}

const struct command command_start = {
    .name = "start",
    .summary = "Start sandboxes",
    .usage = "SANDBOX...",
    .completion = { .sandboxes = true, .repeats = true },
    .details = "Like every command that enters a sandbox, it first follows the Kits and the lock file as they are now.",
    .options =
        (const struct option[]){ { "yes", 'y', NULL, "Approve what the Kits ask for since they changed" }, { 0 } },
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run_start,
};

const struct command command_stop = {
    .name = "stop",
    .summary = "Stop sandboxes, keeping their files",
    .usage = "SANDBOX...",
    .completion = { .sandboxes = true, .repeats = true },
    .details = "Their processes get SIGTERM, and are killed after 3 s.",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run_stop,
};

const struct command command_rm = {
    .name = "rm",
    .alias = "remove",
    .summary = "Stop and remove sandboxes; their workspaces stay",
    .usage = "SANDBOX...",
    .completion = { .sandboxes = true, .repeats = true },
    .options =
        (const struct option[]){
            { "force", 'f', NULL, "Discard unfetched or unapplied work, and pass over a missing sandbox" }, { 0 } },
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run_rm,
};
