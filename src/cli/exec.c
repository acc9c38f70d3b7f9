#include "cli/commands.h"
#include "cli/output.h"
#include "sandbox/kitbox.h"

static int run(const struct args *args, struct error *err)
{
    CLEANUP(env_request_free) struct env_request env = { 0 };
    args_fill(args, environment_options, &env);
    struct exec_request request = {
        .sandbox = args->operands.items[0],
        .argv = &args->rest,
        .env = env,
        .user = args_value(args, "user"),
        .workdir = args_value(args, "workdir"),
        .timeout = args_value(args, "timeout"),
        .interactive = args_flag(args, "interactive"),
        .tty = args_flag(args, "tty"),
        .detach = args_flag(args, "detach"),
        .yes = args_flag(args, "yes"),
        .rescue = args_flag(args, "rescue"),
    };
    return kitbox_exec(&request, &standard_streams, err);
}

static const struct option options[] = {
    { "", .include = environment_options },
    { "workdir", 'w', "DIR", "Start in this folder instead of the first workspace" },
    { "user", 'u', "USER[:GROUP]", "Run as this user of the sandbox" },
    { "detach", 'd', NULL, "Run in the background" },
    { "interactive", 'i', NULL, "Pass standard input on" },
    { "tty", 't', NULL, "Give the command a terminal" },
    { "timeout", 0, "DURATION", "End the command after this time, such as 90s or 2h, with status 124" },
    { "yes", 'y', NULL, "Approve what the sandbox's Kits ask for since they changed" },
    { "rescue", 0, NULL, "Start after filling a disk, or without the grants of Kits that cannot be followed" },
    { 0 },
};

const struct command command_exec = {
    .name = "exec",
    .summary = "Run a command in a sandbox, starting it if need be",
    .usage = "SANDBOX [--] COMMAND...",
    .completion.sandboxes = true,
    .details = "Options come before SANDBOX. The exit status is the command's; 126 or 127 if it cannot start,\n"
               "and 125 when kitbox fails.",
    .options = options,
    .min_operands = 1,
    .max_operands = 1,
    .takes_rest = true,
    .rest_follows_operand = true,
    .passes_status = true,
    .run = run,
};
