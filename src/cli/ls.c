#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/table.h"
#include "sandbox/kitbox.h"
#include "sandbox/report/warnings.h"

/* One word, so that the columns can still be counted. */
static char *describe_job(const json_t *job)
{
    if (json_get_int(job, "exitCode") != 0)
        return xasprintf("%s(%d)", json_get_text(job, "state"), (int)json_get_int(job, "exitCode"));
    return job ? xstrdup(json_get_text(job, "state")) : NULL;
}

static void print_table(const json_t *sandboxes)
{
    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "NAME", "AGENT", "STATUS", "ISOLATION", "JOB", "WORKSPACES");
    JSON_EACH(sandbox, sandboxes) {
        AUTO_STRV struct strv paths = { 0 };
        json_to_strv(json_object_get(sandbox, "workspaces"), &paths);
        AUTO_FREE char *workspaces = paths.len > 0 ? strv_join(&paths, ", ") : NULL;
        AUTO_FREE char *job = describe_job(json_object_get(sandbox, "job"));
        table_add(&table, json_get_str(sandbox, "name"), json_get_str(sandbox, "agent"),
                  json_get_str(sandbox, "status"), json_get_str(sandbox, "isolation"), job, workspaces);
    }
    table_print(&table);
}

static int run(const struct args *args, struct error *err)
{
    if (args_flag(args, "json") && args_flag(args, "quiet"))
        return error_set(err, -EINVAL, "--json and --quiet ask for different listings; give one of them");
    CLEANUP(sandbox_list_free) struct sandbox_list list = { 0 };
    int r = kitbox_list(&list, err);
    if (r < 0)
        return r;

    json_t *sandboxes = json_object_get(list.listing, "sandboxes");
    if (streq(args->root->name, DOCKER_PLUGIN_NAME))
        json_object_set(list.listing, "vms", sandboxes);
    if (args_flag(args, "json"))
        output_json(list.listing);
    else if (!args_flag(args, "quiet"))
        print_table(sandboxes);
    else
        JSON_EACH(sandbox, sandboxes)
            puts(json_get_text(sandbox, "name"));
    if (!args_flag(args, "json") && !args_flag(args, "quiet")) {
        warnings_show(list.warnings, false);
        warnings_keep_quiet();
    }
    return list.is_whole ? 0 : EXIT_FAILED;
}

static const struct option options[] = {
    { "json", 0, NULL, "Print JSON" },
    { "quiet", 'q', NULL, "Print only the names" },
    { 0 },
};

const struct command command_ls = {
    .name = "ls",
    .alias = "list",
    .summary = "List sandboxes",
    .options = options,
    .run = run,
};
