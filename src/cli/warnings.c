#include "sandbox/report/warnings.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "sandbox/kitbox.h"

static int dismiss(const struct args *args, struct error *err)
{
    bool all = args_flag(args, "all");
    if (all == (args->operands.len > 1))
        return error_set(err, -EINVAL, "name the warnings to dismiss by their ids, or give --all");
    const struct strv ids = { .items = args->operands.items + 1, .len = args->operands.len - 1 };
    return kitbox_dismiss_warnings(all ? NULL : &ids, &output_names, err);
}

static int list(const struct args *args, struct error *err)
{
    if (args->operands.len > 1 || args_flag(args, "all"))
        return error_set(err, -EINVAL, "ids and --all go with 'kitbox warnings dismiss'");
    const char *name = args->operands.len > 0 ? args->operands.items[0] : NULL;
    AUTO_JSON json_t *chosen = NULL;
    int r = kitbox_warnings(name, &chosen, err);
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
    .options = (const struct option[]){ { "json", 0, NULL, "Print JSON" },
                                        { "all", 0, NULL, "With dismiss: every warning" },
                                        { 0 } },
    .max_operands = SIZE_MAX,
    .run = run,
};
