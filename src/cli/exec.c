#include "base/clock.h"
#include "base/fs.h"
#include "cli/commands.h"
#include "cli/environment.h"
#include "control/control.h"
#include "sandbox/attach.h"
#include "sandbox/create/naming.h"
#include "sandbox/exec_relay.h"
#include "sandbox/report/warnings.h"
#include "secret/logins.h"
#include "workspace/watch.h"

static int run(const struct args *args, struct error *err)
{
    if (args->rest.len == 0)
        return error_set(err, -EINVAL, "missing command; see 'kitbox exec --help'");
    struct exec_mode mode = { .input = args_flag(args, "interactive"),
                              .terminal = args_flag(args, "tty"),
                              .detached = args_flag(args, "detach") };
    if (mode.detached && mode.input)
        return error_set(err, -EINVAL, "-d leaves nobody to pass input on; drop -i or -d");
    AUTO_JSON json_t *env = NULL;
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = naming_find(args->operands.items[0], &sandbox, err);
    if (r == 0)
        r = environment_from_args(args, &sandbox.settings, &env, err);
    struct attach_mode how = { .yes = args_flag(args, "yes"), .rescue = args_flag(args, "rescue") };
    AUTO_CLOSE int control = r < 0 ? r : attach_sandbox(&sandbox, &how, err);
    AUTO_LAUNCH struct launch launch = { 0 };
    r = control < 0 ? control : launch_prepare(&sandbox, args_value(args, "user"), env, &launch, err);
    if (r < 0)
        return r;

    const char *workdir = args_value(args, "workdir");
    AUTO_FREE char *below = workdir && workdir[0] != '/' && launch.cwd ? path_join(launch.cwd, workdir) : NULL;
    launch.cwd = below ?: workdir ?: launch.cwd;
    STRV_EACH(word, &args->rest)
        strv_add(&launch.argv, word);
    warnings_show_new();
    int64_t began = realtime_ms();
    int status = exec_relay(control, &launch, &mode, err);
    logins_report(&sandbox, began);
    if (status == 0 && mode.detached)
        control_warn_if_tied(&sandbox);
    watch_check(&sandbox);
    return status;
}

static const struct cli_option options[] = {
    { "", .include = environment_options },
    { "workdir", 'w', "DIR", "Start in this folder instead of the first workspace" },
    { "user", 'u', "USER[:GROUP]", "Run as this user of the sandbox" },
    { "detach", 'd', NULL, "Run in the background" },
    { "interactive", 'i', NULL, "Pass standard input on" },
    { "tty", 't', NULL, "Give the command a terminal" },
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
