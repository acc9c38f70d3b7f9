/* attach, wait and kill, which take SANDBOX [JOB]. */
#include <signal.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "sandbox/kitbox.h"
#include "terminal/detach_keys.h"

static int attach(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = kitbox_find(args->operands.items[0], &sandbox, err);
    if (r < 0)
        return r;
    return kitbox_attach(&sandbox, args->operands.items[1], args_value(args, "detach-keys"), &standard_streams, err);
}

const struct command command_attach = {
    .name = "attach",
    .summary = "Return to a job, with its screen and scrollback",
    .usage = "SANDBOX [JOB]",
    .completion.sandboxes = true,
    .details = "Without JOB, the latest run is meant. Ctrl-P Ctrl-Q leaves it running.\n"
               "The exit status is the job's; 0 after the detach keys, and 125 when kitbox fails.",
    .options =
        (const struct option[]){ { "detach-keys", 0, "KEYS", "Use these in place of " USUAL_DETACH_KEYS }, { 0 } },
    .min_operands = 1,
    .max_operands = 2,
    .passes_status = true,
    .run = attach,
};

static int wait_for_job(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = kitbox_find(args->operands.items[0], &sandbox, err);
    if (r < 0)
        return r;
    int status = kitbox_wait(&sandbox, args->operands.items[1], err);
    if (status >= 0)
        printf("%d\n", status);
    return status;
}

const struct command command_wait = {
    .name = "wait",
    .summary = "Wait for a job to end, and print its status",
    .usage = "SANDBOX [JOB]",
    .completion.sandboxes = true,
    .details = "Without JOB, the latest run is meant.\n"
               "The exit status is the job's; 124 after its --timeout, and 125 when kitbox fails.",
    .min_operands = 1,
    .max_operands = 2,
    .passes_status = true,
    .run = wait_for_job,
};

static int parse_signal(const char *text, struct error *err)
{
    uint64_t number;
    if (slice_to_uint(slice_of(text), NSIG - 1, &number) && number > 0)
        return (int)number;
    const char *name = text + (strncasecmp(text, "SIG", 3) == 0 ? 3 : 0);
    for (int known = 1; known < NSIG; known++)
        if (sigabbrev_np(known) && strcasecmp(name, sigabbrev_np(known)) == 0)
            return known;
    return error_set(err, -EINVAL, "unknown signal '%s'; give a name such as TERM, or a number", text);
}

static int kill_job(const struct args *args, struct error *err)
{
    int number = parse_signal(args_value(args, "signal") ?: "KILL", err);
    if (number < 0)
        return number;
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = kitbox_find(args->operands.items[0], &sandbox, err);
    return r < 0 ? r : kitbox_kill(&sandbox, args->operands.items[1], number, &output_names, err);
}

const struct command command_kill = {
    .name = "kill",
    .summary = "Kill a job, or send it a signal",
    .usage = "SANDBOX [JOB]",
    .completion.sandboxes = true,
    .details =
        "Without JOB, the latest run is meant. KILL reaches every process that the job has started, and another\n"
        "signal its process group.",
    .options =
        (const struct option[]){ { "signal", 's', "SIGNAL", "Send this one in place of KILL",
                                   .completion.words = WORDS("HUP", "INT", "QUIT", "KILL", "TERM", "STOP", "CONT") },
                                 { 0 } },
    .min_operands = 1,
    .max_operands = 2,
    .run = kill_job,
};
