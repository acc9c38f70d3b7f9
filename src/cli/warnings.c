#include "sandbox/report/warnings.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "sandbox/create/naming.h"
#include "workspace/watch.h"

static bool is_about(const json_t *warning, const char *sandbox)
{
    return streq(sandbox, json_get_str(warning, "sandbox")) || streq(sandbox, json_get_str(warning, "sandboxId"));
}

static int dismiss(const struct args *args, struct error *err)
{
    bool all = args_flag(args, "all");
    if (all == (args->operands.len > 1))
        return error_set(err, -EINVAL, "name the warnings to dismiss by their ids, or give --all");
    AUTO_JSON json_t *pending = NULL, *by_id = json_object(), *chosen = json_array();
    int r = warnings_pending(NULL, &pending, err);
    if (r < 0)
        return r;
    JSON_EACH(warning, pending)
        json_object_set(by_id, json_get_text(warning, "id"), warning);
    for (size_t i = 1; i < args->operands.len; i++)
        if (json_array_append(chosen, json_object_get(by_id, args->operands.items[i])) < 0)
            return error_set(err, -ENOENT, "there is no warning '%s'; 'kitbox warnings' lists them",
                             args->operands.items[i]);

    const json_t *dismissed = all ? pending : chosen;
    JSON_EACH(warning, dismissed) {
        /* Nothing goes unread. */
        AUTO_JSON json_t *alone = json_pack("[O]", warning);
        if (json_get_int(warning, "shown") == AUDIENCE_NOBODY)
            warnings_show(alone, true);
        r = warnings_dismiss(warning, err);
        if (r < 0)
            return r;
        puts(json_get_text(warning, "id"));
    }
    return 0;
}

static int list(const struct args *args, struct error *err)
{
    if (args->operands.len > 1 || args_flag(args, "all"))
        return error_set(err, -EINVAL, "ids and --all go with 'kitbox warnings dismiss'");
    const char *name = args->operands.len > 0 ? args->operands.items[0] : NULL;
    watch_catch_up_all();
    AUTO_JSON json_t *pending = NULL, *chosen = json_array();
    int r = warnings_pending(NULL, &pending, err);
    if (r < 0)
        return r;
    JSON_EACH(warning, pending)
        if (!name || is_about(warning, name))
            json_array_append(chosen, warning);
    /* A sandbox that is gone is known by its warnings alone. */
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    r = name && json_array_size(chosen) == 0 ? naming_find(name, &sandbox, err) : 0;
    if (r < 0)
        return r;

    warnings_keep_quiet();
    if (args_flag(args, "json")) {
        AUTO_JSON json_t *listing = json_pack("{s:o}", "warnings", warnings_describe(chosen, NULL));
        output_json(listing);
    } else {
        output_warnings(chosen, true);
    }
    return 0;
}

static int run(const struct args *args, struct error *err)
{
    return args->operands.len > 0 && streq(args->operands.items[0], "dismiss") ? dismiss(args, err) : list(args, err);
}

const struct command command_warnings = {
    .name = "warnings",
    .summary = "List the warnings that sandboxes have left, or dismiss them",
    .usage = "SANDBOX|dismiss [ID...]",
    .completion = { .sandboxes = true, .words = WORDS("dismiss") },
    .details = "With no operand it lists all. A warning stays, even after its sandbox is removed, until its cause is\n"
               "gone or you dismiss it.",
    .options = (const struct cli_option[]){ { "json", 0, NULL, "Print JSON" },
                                            { "all", 0, NULL, "With dismiss: every warning" },
                                            { 0 } },
    .max_operands = SIZE_MAX,
    .run = run,
};
