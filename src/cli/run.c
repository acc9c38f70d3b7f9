/* run, create and recreate. Their options are the library's: sandbox/request/options.c. */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "sandbox/kitbox.h"

/* For the operands WORKLOAD [WORKSPACE...] [-- ARGS...]. */
static int read_request(const struct args *args, struct sandbox_request *request, struct error *err)
{
    request->workload = args->operands.items[0];
    for (size_t i = 1; i < args->operands.len; i++)
        strv_add(&request->workspaces, args->operands.items[i]);
    STRV_EACH(word, &args->rest)
        strv_add(&request->args, word);
    return args_fill_request(args, request, err);
}

static int run(const struct args *args, struct error *err)
{
    AUTO_REQUEST struct sandbox_request request = { 0 };
    int r = read_request(args, &request, err);
    return r < 0 ? r : kitbox_run(&request, &standard_streams, &output_names, err);
}

const struct command command_run = {
    .name = "run",
    .summary = "Run a workload in a sandbox, which is made or reused",
    .usage = "WORKLOAD|SANDBOX [WORKSPACE[:ro]...] [-- ARGS...]",
    .completion.sandboxes = true,
    .details = "WORKLOAD is 'host' (this machine's own programs), a built-in Kit such as claude, a Kit's folder as\n"
               "./DIR, git+URL, a registry reference, or oci:DIR[:TAG].\n"
               "The workspace is the current folder unless others are named. ARGS are appended to the workload's\n"
               "command; where it has no entrypoint and the first is no option, they replace it.\n"
               "The exit status is the command's, or 125 when kitbox fails or refuses.",
    .operation = FOR_RUN,
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .takes_rest = true,
    .passes_status = true,
    .run = run,
};

static int create(const struct args *args, struct error *err)
{
    AUTO_REQUEST struct sandbox_request request = { 0 };
    int r = read_request(args, &request, err);
    if (r < 0)
        return r;
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    r = kitbox_create(&request, &sandbox, err);
    if (r < 0)
        return r;
    puts(sandbox.name);
    return 0;
}

const struct command command_create = {
    .name = "create",
    .summary = "Make a sandbox and leave it running",
    .usage = "WORKLOAD [WORKSPACE[:ro]...]",
    .details = "Prints the sandbox's name. It stops itself 30 s after its last command, and 'exec' starts it again.",
    .operation = FOR_CREATE,
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = create,
};

static int recreate(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = kitbox_find(args->operands.items[0], &sandbox, err);
    if (r < 0)
        return r;
    AUTO_REQUEST struct sandbox_request request = { .workload = args->operands.items[1] };
    r = args_fill_request(args, &request, err);
    if (r < 0)
        return r;
    r = kitbox_recreate(&sandbox, &request, err);
    if (r < 0)
        return r;
    puts(sandbox.name);
    return 0;
}

const struct command command_recreate = {
    .name = "recreate",
    .summary = "Update a sandbox's Kits, asking first if they want more",
    .usage = "SANDBOX [WORKLOAD]",
    .completion.sandboxes = true,
    .details = "--kit replaces the Kit from the same repository or folder, or adds it; the others stay.\n"
               "The sandbox keeps its name, id, workspaces, secrets and network rules, but gets a fresh root\n"
               "filesystem. A refusal or a failure leaves it as it was.",
    .operation = FOR_RECREATE,
    .min_operands = 1,
    .max_operands = 2,
    .run = recreate,
};
