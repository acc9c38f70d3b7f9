#include <stdio.h>

#include "base/alloc.h"
#include "caps/sessions/locks.h"
#include "cli/commands.h"
#include "cli/draft.h"
#include "cli/kit/options.h"
#include "cli/network/edit.h"
#include "cli/repeat.h"
#include "control/control.h"
#include "sandbox/attach.h"
#include "sandbox/create/naming.h"
#include "sandbox/exec_relay.h"
#include "sandbox/manage.h"
#include "sandbox/report/network_summary.h"
#include "sandbox/report/warnings.h"
#include "secret/logins.h"
#include "store/network_log.h"
#include "workspace/watch.h"

enum {
    MAX_ATTEMPTS = 4, /* each lost to another run that took the name first */
};

/* Reads the command line into `draft`, and into `existing` the sandbox that it names, if there is one. */
static int identify(const struct args *args, struct sandbox *draft, struct sandbox *existing, struct error *err)
{
    const char *operand = args->operands.items[0];
    struct strv workspaces = { .items = args->operands.items + 1, .len = args->operands.len - 1 };
    if (workspaces.len > 0 && args_flag(args, "no-workspace"))
        return error_set(err, -EINVAL, "--no-workspace contradicts the workspace %s", workspaces.items[0]);

    int r = args_flag(args, "name") ? naming_find(args_value(args, "name"), existing, err)
                                    : naming_find(operand, existing, err);
    if (r < 0 && r != -ENOENT)
        return r;
    char *here[] = { (char *)".", NULL };
    if (!existing->id && workspaces.len == 0 && !args_flag(args, "no-workspace"))
        workspaces = (struct strv){ .items = here, .len = 1 };
    r = draft_from_args(args, operand, &workspaces, draft, err);
    if (r < 0 || existing->id)
        return r;
    r = naming_find(draft->name, existing, err);
    return r == -ENOENT ? 0 : r;
}

static int choose_verb(const struct args *args, struct invocation *ret, struct error *err)
{
    static const char *const names[] = {
        [VERB_PROMPT] = "prompt", [VERB_RESUME] = "resume", [VERB_CONTINUE] = "continue", [VERB_PICK] = "pick"
    };
    *ret = (struct invocation){ .verb = VERB_NEW };
    for (enum verb verb = VERB_PROMPT; verb < ARRAY_LEN(names); verb++) {
        if (!args_flag(args, names[verb]))
            continue;
        if (ret->verb != VERB_NEW)
            return error_set(err, -EINVAL, "--%s and --%s cannot be combined; give the agent's own options after '--'",
                             names[ret->verb], names[verb]);
        *ret = (struct invocation){ verb, args_value(args, names[verb]) };
    }
    if (args_flag(args, "tty") && args_flag(args, "headless"))
        return error_set(err, -EINVAL, "--tty contradicts --headless");
    return 0;
}

static bool wants_terminal(const struct args *args, const json_t *plan, enum verb verb)
{
    if (args_flag(args, "tty") || args_flag(args, "headless"))
        return args_flag(args, "tty");
    return !args_flag(args, "detach") && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) &&
           (verb == VERB_NEW || !verbs_are_headless(plan));
}

static int run_workload(const struct args *args, struct invocation invocation, const struct sandbox *sandbox,
                        const json_t *env, int control, struct error *err)
{
    bool detached = args_flag(args, "detach");
    invocation.terminal = wants_terminal(args, sandbox->plan, invocation.verb);
    struct exec_mode mode = { .input = !detached, .terminal = invocation.terminal, .detached = detached };
    AUTO_CLOSE int driving = -1;
    AUTO_LAUNCH struct launch launch = { 0 };
    int r = launch_prepare(sandbox, NULL, env, &launch, err);
    if (r == 0)
        r = launch_add_workload(sandbox, &invocation, &args->rest, &launch, err);
    if (r == 0)
        r = session_lock_claim_for_run(sandbox, &invocation, &driving, err);
    if (r == 0)
        r = exec_relay(control, &launch, &mode, err);
    if (r != 0 || !detached)
        return r;
    puts(sandbox->name);
    control_warn_if_tied(sandbox);
    return args_flag(args, "rm") || args_flag(args, "auto-stop") ? 0
                                                                 : control_call(control, CONTROL_OP("pin"), NULL, err);
}

static int reuse(const struct args *args, const struct sandbox *draft, struct sandbox *existing, struct error *err)
{
    struct pull_options pull;
    int r = kit_pull_from_args(args, &pull, err);
    if (r == 0)
        r = repeat_check(args, draft, existing, err);
    if (r == 0)
        r = network_edit_repeated(args, existing, err);
    if (r < 0)
        return r;

    AUTO_JSON json_t *checked = json_incref(existing->plan);
    struct attach_mode how = {
        .yes = args_flag(args, "yes"),
        .reminds = !args_flag(args, "quiet"),
        .pull = pull.policy,
        .locked = args_value(args, "locked"),
        .given = &draft->settings,
    };
    AUTO_CLOSE int control = attach_sandbox(existing, &how, err);
    if (control < 0)
        return control;
    /* An option that spelled out what the Kits said may ask for something else than they say now. */
    r = json_equal(checked, existing->plan) ? 0 : repeat_check(args, draft, existing, err);
    if (r == 0 && args_flag(args, "auto-stop"))
        r = control_call(control, CONTROL_OP("unpin"), NULL, err);
    return r < 0 ? r : take_fd(&control);
}

static bool is_taken(const char *name)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_SANDBOX struct sandbox other = { 0 };
    return sandbox_load(name, &other, &ignored) == 0;
}

/*
 * Another run may store a sandbox of that name first, and then this one goes on as if it had come later. The variables
 * are not read again, since their file may be a pipe.
 */
static int enter(const struct args *args, struct sandbox *draft, struct sandbox *existing, struct error *err)
{
    AUTO_SETTINGS struct settings first = settings_copy(&draft->settings);
    for (int attempt = 1; !existing->id; attempt++) {
        int control = draft_create(args, draft, err);
        if (control != -EEXIST || attempt == MAX_ATTEMPTS || !is_taken(draft->name))
            return control;
        error_clear(err);
        sandbox_free(draft);
        *draft = (struct sandbox){ 0 };
        int r = identify(args, draft, existing, err);
        if (r < 0)
            return r;
        json_object_update(draft->settings.env, first.env);
        STRV_EACH(name, &first.typed_env)
            strv_add(&draft->settings.typed_env, name);
    }
    return reuse(args, draft, existing, err);
}

static int run(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox draft = { 0 }, existing = { 0 };
    struct invocation invocation;
    int r = choose_verb(args, &invocation, err);
    if (r == 0)
        r = identify(args, &draft, &existing, err);
    if (r == 0)
        r = draft_read_environment(args, existing.id ? &existing.settings : &draft.settings, &draft, err);
    if (r < 0)
        return r;

    int64_t began = network_log_now();
    AUTO_CLOSE int control = enter(args, &draft, &existing, err);
    if (control < 0)
        return control;
    const struct sandbox *sandbox = existing.id ? &existing : &draft;
    warnings_show_new();
    int status = run_workload(args, invocation, sandbox, draft.settings.env, control, err);
    if (!args_flag(args, "rm"))
        watch_check(sandbox);
    if (status >= 0 && !args_flag(args, "detach") && !args_flag(args, "quiet"))
        network_summary_report(sandbox, began, args_flag(args, "rm"));
    if (!args_flag(args, "quiet"))
        logins_report(sandbox, began);

    AUTO_ERROR struct error leftover = { 0 };
    if (args_flag(args, "rm") && (status != 0 || !args_flag(args, "detach")) && manage_remove(sandbox, &leftover) < 0)
        error_print(&leftover);
    return status;
}

static const struct cli_option options[] = {
    { "", .include = draft_create_options },
    { "no-workspace", 0, NULL, "Share no folder, not even the current one" },
    { "rm", 0, NULL, "Use a new sandbox, and remove it when the command ends" },
    { "detach", 'd', NULL, "Run in the background, and keep the sandbox running" },
    { "auto-stop", 0, NULL, "Let the sandbox stop when idle in spite of -d, this one or an earlier one" },
    { "prompt", 0, "TEXT", "Start a session of the agent with this prompt" },
    { "resume", 0, "ID", "Reopen a session that 'kitbox sessions' lists" },
    { "continue", 0, NULL, "Reopen the latest session" },
    { "pick", 0, NULL, "Open the agent's own session picker" },
    { "headless", 0, NULL, "Give the workload no terminal, even on one" },
    { "tty", 0, NULL, "Give the workload a terminal, even without one" },
    { 0 },
};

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
    .options = options,
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .takes_rest = true,
    .passes_status = true,
    .run = run,
};
