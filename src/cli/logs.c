#include <stdio.h>

#include "base/slice.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "sandbox/kitbox.h"

static int run(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = kitbox_find(args->operands.items[0], &sandbox, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *logs = NULL;
    r = kitbox_logs(&sandbox, &logs, err);
    if (r < 0)
        return r;
    if (args_flag(args, "json")) {
        AUTO_JSON json_t *result = json_pack("{s:O}", "hooks", logs);
        output_json(result);
        return 0;
    }
    JSON_EACH(log, logs) {
        printf("%s:\n", json_get_text(log, "hook"));
        for (struct slice rest = slice_of(json_get_text(log, "output")), line; slice_take_field(&rest, '\n', &line);)
            printf("  | %.*s\n", SLICE_ARGS(line));
    }
    return 0;
}

const struct command command_logs = {
    .name = "logs",
    .summary = "Show what a sandbox's install and startup hooks printed",
    .usage = "SANDBOX",
    .completion.sandboxes = true,
    .options = (const struct option[]){ { "json", 0, NULL, "Print {hooks: [{hook, output}]}" }, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
