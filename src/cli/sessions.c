/* sessions and acp. */
#include <stdio.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "sandbox/kitbox.h"

static void print_ids(const struct strv *ids, bool as_json)
{
    AUTO_JSON json_t *listing = json_pack("{s:[]}", "sessions");
    STRV_EACH(id, ids) {
        AUTO_FREE char *shown = text_printable(id);
        json_array_append_new(json_object_get(listing, "sessions"), json_string(id) ?: json_string(shown));
        if (!as_json)
            puts(shown);
    }
    if (as_json)
        output_json(listing);
}

static int run_sessions(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = kitbox_find(args->operands.items[0], &sandbox, err);
    if (r < 0)
        return r;
    struct session_list sessions = { 0 };
    int status = kitbox_list_sessions(&sandbox, STDERR_FILENO, &sessions, err);
    if (sessions.is_known)
        print_ids(&sessions.ids, args_flag(args, "json"));
    strv_free(&sessions.ids);
    return status;
}

const struct command command_sessions = {
    .name = "sessions",
    .summary = "List the sessions of a sandbox's agent, newest first",
    .usage = "SANDBOX",
    .completion.sandboxes = true,
    .details = "Reopen one with 'kitbox run SANDBOX --resume ID'.",
    .options = (const struct option[]){ { "json", 0, NULL, "Print JSON" }, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .passes_status = true,
    .run = run_sessions,
};

static int run_acp(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = kitbox_find(args->operands.items[0], &sandbox, err);
    if (r < 0)
        return r;
    CLEANUP(env_request_free) struct env_request env = { 0 };
    args_fill(args, environment_options, &env);
    return kitbox_acp(&sandbox, args->operands.items[1], &env, &standard_streams, err);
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
