/* start, stop and rm: one step for each sandbox named. */
#include <stdio.h>

#include "cli/commands.h"
#include "sandbox/attach.h"
#include "sandbox/create/naming.h"
#include "sandbox/manage.h"

/* One that fails does not keep the others from their turn. */
static int for_each_sandbox(const struct args *args,
                            int (*step)(const struct args *args, struct sandbox *sandbox, struct error *err))
{
    int status = 0;
    STRV_EACH(name, &args->operands) {
        AUTO_ERROR struct error err = { 0 };
        AUTO_SANDBOX struct sandbox sandbox = { 0 };
        int r = naming_find(name, &sandbox, &err);
        if (r == -EBADMSG && args->command == &command_rm)
            r = sandbox_load_to_remove(name, &sandbox, &err);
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
    struct attach_mode how = { .yes = args_flag(args, "yes"), .reminds = true };
    AUTO_CLOSE int control = attach_sandbox(sandbox, &how, err);
    return MIN(control, 0);
}

static int stop_one(UNUSED const struct args *args, struct sandbox *sandbox, struct error *err)
{
    return manage_stop(sandbox, err);
}

static int remove_one(UNUSED const struct args *args, struct sandbox *sandbox, struct error *err)
{
    return manage_remove(sandbox, err);
}

static int discard_one(UNUSED const struct args *args, struct sandbox *sandbox, struct error *err)
{
    return manage_discard(sandbox, err);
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
    return for_each_sandbox(args, args_flag(args, "force") ? discard_one : remove_one);
}

const struct command command_start = {
    .name = "start",
    .summary = "Start sandboxes",
    .usage = "SANDBOX...",
    .completion = { .sandboxes = true, .repeats = true },
    .details = "Like every command that enters a sandbox, it first follows the Kits and the lock file as they are now.",
    .options =
        (const struct cli_option[]){ { "yes", 'y', NULL, "Approve what the Kits ask for since they changed" }, { 0 } },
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
        (const struct cli_option[]){
            { "force", 'f', NULL, "Discard a clone's unfetched work, and pass over a missing sandbox" }, { 0 } },
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run_rm,
};
