#include <stdio.h>

#include "base/slice.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "sandbox/create/naming.h"
#include "store/hook_logs.h"

static int run(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    AUTO_JSON json_t *logs = NULL;
    int r = naming_find(args->operands.items[0], &sandbox, err);
    AUTO_CLOSE int dir = r < 0 ? r : sandbox_open_dir(&sandbox, err);
    r = dir < 0 ? dir : hook_logs_read(dir, &logs, err);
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
    .options = (const struct cli_option[]){ { "json", 0, NULL, "Print {hooks: [{hook, output}]}" }, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
