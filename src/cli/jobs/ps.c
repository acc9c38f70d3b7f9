#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/table.h"
#include "sandbox/kitbox.h"

enum {
    COMMAND_WIDTH = 60,
};

static char *shorten(const char *text)
{
    struct slice rest = slice_of(text);
    uint32_t character;
    for (int count = 0; count < COMMAND_WIDTH && text_take_utf8(&rest, &character); count++) {
    }
    return xasprintf("%.*s%s", (int)(rest.data - text), text, rest.len > 0 ? "..." : "");
}

static void print_table(const json_t *jobs)
{
    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "SANDBOX", "JOB", "KIND", "STATUS", "STARTED", "COMMAND");
    JSON_EACH(job, jobs) {
        AUTO_FREE char *command = shorten(json_get_text(job, "command"));
        AUTO_FREE char *status = json_is_null(json_object_get(job, "exitCode"))
                                     ? xstrdup("running")
                                     : xasprintf("exited (%d)", (int)json_get_int(job, "exitCode"));
        table_add(&table, json_get_str(job, "sandbox"), json_get_str(job, "id"), json_get_str(job, "kind"), status,
                  json_get_str(job, "started"), command);
    }
    table_print(&table);
}

static int run(const struct args *args, struct error *err)
{
    if (args_flag(args, "json") && args_flag(args, "quiet"))
        return error_set(err, -EINVAL, "--json and --quiet ask for different listings; give one of them");
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = args->operands.len > 0 ? kitbox_find(args->operands.items[0], &sandbox, err) : 0;
    if (r < 0)
        return r;
    AUTO_JSON json_t *jobs = NULL;
    r = kitbox_list_jobs(sandbox.id ? &sandbox : NULL, &jobs, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *listing = json_pack("{s:O}", "jobs", jobs);
    if (args_flag(args, "json"))
        output_json(listing);
    else if (!args_flag(args, "quiet"))
        print_table(jobs);
    else
        JSON_EACH(job, jobs)
            puts(json_get_text(job, "id"));
    return 0;
}

static const struct option options[] = {
    { "json", 0, NULL, "Print JSON" },
    { "quiet", 'q', NULL, "Print only the jobs' numbers" },
    { "all", 'a', NULL, "Include jobs that have ended, as is done anyway" },
    { 0 },
};

const struct command command_ps = {
    .name = "ps",
    .summary = "List the jobs of a sandbox, or of all",
    .usage = "[SANDBOX]",
    .completion.sandboxes = true,
    .options = options,
    .max_operands = 1,
    .run = run,
};
