/* `sbx policy approval`, put in the words of `kitbox requests`. */
#include "base/alloc.h"
#include "cli/network/network.h"
#include "cli/output.h"
#include "cli/table.h"

static int run_ls(const struct args *args, struct error *err)
{
    const char *name = args->operands.len > 0 ? args->operands.items[0] : NULL;
    if (name && args_flag(args, "sandbox"))
        return error_set(err, -EINVAL, "name the sandbox once");
    return requests_print(name ?: args_value(args, "sandbox"), false, args_flag(args, "json"), err);
}

static void print_details(const json_t *request)
{
    static const char *const keys[] = { "id", "sandbox", "request", "rule", "note", "first", "last" };
    AUTO_TABLE struct table table = { 0 };
    TABLE_EACH(key, keys)
        if (*json_get_text(request, *key))
            table_add(&table, *key, json_get_text(request, *key));
    AUTO_FREE char *count = xasprintf("%" JSON_INTEGER_FORMAT, json_get_int(request, "count"));
    table_add(&table, "count", count);
    table_add(&table, "options", json_get_bool(request, "dismissed") ? "allow" : "allow, dismiss");
    table_print(&table);
}

static int run_inspect(const struct args *args, struct error *err)
{
    AUTO_JSON json_t *listing = NULL;
    int r = kitbox_survey_requests(NULL, true, &listing, err);
    if (r < 0)
        return r;
    const char *id = args->operands.items[0];
    JSON_EACH(request, json_object_get(listing, "requests")) {
        if (!streq(json_get_str(request, "id"), id))
            continue;
        if (args_flag(args, "json"))
            output_json(request);
        else
            print_details(request);
        return 0;
    }
    return error_set(err, -ENOENT, "there is no request '%s'; 'sbx policy approval ls' lists those that wait", id);
}

static int run_respond(const struct args *args, struct error *err)
{
    const char *option = args_value(args, "option");
    if (!streq(option, "allow") && !streq(option, "dismiss"))
        return error_set(err, -EINVAL, "give --option allow or --option dismiss");
    struct requests_answer answer = {
        .ids = &args->operands,
        .allow = streq(option, "allow"),
        .yes = args_flag(args, "yes"),
    };
    return kitbox_respond_to_requests(&answer, &output_names, err);
}

static const struct command command_approval_ls = {
    .name = "ls",
    .alias = "list",
    .summary = "List the blocked requests that wait for an answer",
    .usage = "[SANDBOX]",
    .completion.sandboxes = true,
    .options =
        (const struct option[]){ { "sandbox", 0, "SANDBOX", "Only this sandbox's", .completion.sandboxes = true },
                                 { "json", 0, NULL, "Print JSON" },
                                 { 0 } },
    .max_operands = 1,
    .run = run_ls,
};

static const struct command command_approval_inspect = {
    .name = "inspect",
    .summary = "Show one blocked request, and the rule that would allow it",
    .usage = "ID",
    .options = (const struct option[]){ { "json", 0, NULL, "Print JSON" }, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run_inspect,
};

static const struct command command_approval_respond = {
    .name = "respond",
    .summary = "Allow or dismiss blocked requests",
    .usage = "ID...",
    .options =
        (const struct option[]){
            { "option", 0, "allow|dismiss", "The answer", .completion.words = WORDS("allow", "dismiss") },
            { "yes", 'y', NULL, "Do not ask before opening this machine or a private network" },
            { 0 } },
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run_respond,
};

const struct command command_sbx_approval = {
    .name = "approval",
    .summary = "See and answer the requests that sandboxes were refused",
    .subcommands = (const struct command *const[]){ &command_approval_ls, &command_approval_inspect,
                                                    &command_approval_respond, NULL },
};
