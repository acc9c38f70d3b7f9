/* sessions and acp: commands of a Kit whose output kitbox reads before the user gets it. */
#include <signal.h>

#include "base/fs.h"
#include "base/process.h"
#include "base/text.h"
#include "caps/sessions/locks.h"
#include "cli/commands.h"
#include "cli/environment.h"
#include "cli/output.h"
#include "kit/names.h"
#include "sandbox/acp_relay.h"
#include "sandbox/attach.h"
#include "sandbox/create/naming.h"
#include "sandbox/exec_relay.h"

enum {
    LIST_LIMIT = 16 << 20,
};

/* Has our standard input and output, and takes over `to_command`. */
typedef int filter_function(int to_command, int from_command, const void *context, struct error *err);

static _Noreturn void be_filter(filter_function *filter, int to_command, int from_command, const void *context)
{
    /* It ends with the command's output, so that the last words of an adapter that was told to stop get out. */
    static const int ignored[] = { SIGHUP, SIGINT, SIGPIPE, SIGTERM };
    TABLE_EACH(number, ignored)
        signal(*number, SIG_IGN);
    struct error err = { 0 };
    int r = filter(to_command, from_command, context, &err);
    if (r >= 0 && fflush(stdout) != 0)
        r = error_errno(&err, "cannot write to standard output");
    if (r < 0)
        error_print(&err);
    _exit(r < 0);
}

static int run_filtered(int control, const struct launch *launch, filter_function *filter, const void *context,
                        struct error *err)
{
    int input[2] = { -1, -1 }, output[2] = { -1, -1 };
    bool piped = pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0;
    AUTO_CLOSE int our_input = input[0], to_command = input[1], from_command = output[0], our_output = output[1];
    pid_t pid = piped ? fork() : -1;
    if (pid < 0)
        return error_errno(err, "cannot start a process");
    if (pid == 0) {
        close_fd(&control);
        close_fd(&our_input);
        close_fd(&our_output);
        be_filter(filter, to_command, from_command, context);
    }
    close_fd(&to_command);
    close_fd(&from_command);
    dup2(our_input, STDIN_FILENO);
    dup2(our_output, STDOUT_FILENO);
    close_fd(&our_output);
    int status = exec_relay(control, launch, &(struct exec_mode){ .input = true }, err);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    return spawn_wait(pid) != 0 && status >= 0 ? EXIT_KITBOX : status;
}

static int print_ids(int to_command, int from_command, const void *args, struct error *err)
{
    close(to_command);
    AUTO_BUF struct buf output = { 0 };
    int r = read_all(from_command, LIST_LIMIT, &output);
    if (r == -EFBIG)
        return error_set(err, r, "the list of sessions passes the limit of %d MiB", LIST_LIMIT >> 20);
    if (r < 0)
        return error_code(err, r, "cannot read the list of sessions");
    AUTO_JSON json_t *listing = json_pack("{s:[]}", "sessions");
    for (struct slice rest = buf_slice(&output), line; slice_take_field(&rest, '\n', &line);) {
        line.len -= line.len > 0 && line.data[line.len - 1] == '\r';
        if (slice_trim(line).len == 0)
            continue;
        AUTO_FREE char *id = slice_dup(line);
        AUTO_FREE char *shown = text_printable(id);
        json_array_append_new(json_object_get(listing, "sessions"), json_string(id) ?: json_string(shown));
        if (!args_flag(args, "json"))
            puts(shown);
    }
    if (args_flag(args, "json"))
        output_json(listing);
    return 0;
}

static int run_sessions(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = naming_find(args->operands.items[0], &sandbox, err);
    AUTO_CLOSE int control = r < 0 ? r : attach_sandbox(&sandbox, &(struct attach_mode){ 0 }, err);
    if (control < 0)
        return control;
    const json_t *command = verbs_list_command(sandbox.plan);
    if (!command)
        return error_refuse(err, "list is unsupported: the workload of '%s' declares no such session verb",
                            sandbox.name);
    AUTO_LAUNCH struct launch launch = { 0 };
    r = launch_prepare(&sandbox, NULL, NULL, &launch, err);
    if (r < 0)
        return r;
    launch_add_command(command, &launch);
    return run_filtered(control, &launch, print_ids, args, err);
}

const struct command command_sessions = {
    .name = "sessions",
    .summary = "List the sessions of a sandbox's agent, newest first",
    .usage = "SANDBOX",
    .completion.sandboxes = true,
    .details = "Reopen one with 'kitbox run SANDBOX --resume ID'.",
    .options = (const struct cli_option[]){ { "json", 0, NULL, "Print JSON" }, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .passes_status = true,
    .run = run_sessions,
};

static int choose_adapter(const struct sandbox *sandbox, const char *agent, const json_t **ret, struct error *err)
{
    AUTO_JSON json_t *adapters = acp_adapters(sandbox->plan);
    AUTO_FREE char *wanted = agent ? name_normalized(agent) : NULL;
    AUTO_STRV struct strv names = { 0 };
    JSON_EACH(adapter, adapters) {
        strv_add(&names, json_get_text(adapter, "agent"));
        *ret = adapter;
        if (wanted ? streq(wanted, json_get_str(adapter, "agent")) : json_array_size(adapters) == 1)
            return 0;
    }
    if (names.len == 0)
        return error_refuse(err, "sandbox '%s' has no acp@1 adapter for an agent that it provides; add such a Kit",
                            sandbox->name);
    AUTO_FREE char *list = strv_join(&names, ", ");
    return error_refuse(err, "name one of the agents that sandbox '%s' has an adapter for: %s", sandbox->name, list);
}

static int relay(int to_command, int from_command, const void *lock, struct error *err)
{
    return acp_relay(to_command, from_command, *(const int *)lock, err);
}

static int run_acp(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    AUTO_JSON json_t *env = NULL;
    int r = naming_find(args->operands.items[0], &sandbox, err);
    if (r == 0)
        r = environment_from_args(args, &sandbox.settings, &env, err);
    AUTO_CLOSE int control = r < 0 ? r : attach_sandbox(&sandbox, &(struct attach_mode){ 0 }, err);
    const json_t *adapter = NULL;
    r = control < 0 ? control : choose_adapter(&sandbox, args->operands.items[1], &adapter, err);
    AUTO_CLOSE int lock = r < 0 ? r : session_lock_open(&sandbox, json_get_text(adapter, "agent"), err);
    json_object_update_missing(env, json_object_get(adapter, "env"));
    AUTO_LAUNCH struct launch launch = { 0 };
    r = lock < 0 ? lock : launch_prepare(&sandbox, NULL, env, &launch, err);
    if (r < 0)
        return r;
    launch_add_command(json_object_get(adapter, "command"), &launch);
    return run_filtered(control, &launch, relay, &lock, err);
}

const struct command command_acp = {
    .name = "acp",
    .summary = "Connect an editor to a sandbox's agent, with the Agent Client Protocol on stdio",
    .usage = "SANDBOX [AGENT]",
    .completion.sandboxes = true,
    .details = "AGENT is needed only where there are several. The agent is offered neither the editor's files nor\n"
               "its terminals, and works inside the sandbox.",
    .options = environment_options,
    .min_operands = 1,
    .max_operands = 2,
    .passes_status = true,
    .run = run_acp,
};
