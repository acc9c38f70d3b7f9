#include "cli/commands.h"
#include "cli/output.h"
#include "cli/summary.h"
#include "cli/table.h"
#include "sandbox/create/naming.h"
#include "sandbox/report/warnings.h"
#include "sandbox/sweep.h"
#include "workspace/watch.h"

static void print_table(const json_t *sandboxes)
{
    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "NAME", "AGENT", "STATUS", "ISOLATION", "WORKSPACES");
    JSON_EACH(sandbox, sandboxes) {
        AUTO_STRV struct strv paths = { 0 };
        json_to_strv(json_object_get(sandbox, "workspaces"), &paths);
        AUTO_FREE char *workspaces = paths.len > 0 ? strv_join(&paths, ", ") : NULL;
        table_add(&table, json_get_str(sandbox, "name"), json_get_str(sandbox, "agent"),
                  json_get_str(sandbox, "status"), json_get_str(sandbox, "isolation"), workspaces);
    }
    table_print(&table);
}

static void add_warnings(json_t *object, const json_t *warnings, const char *sandbox_id)
{
    AUTO_JSON json_t *described = warnings_describe(warnings, sandbox_id);
    if (json_array_size(described) > 0)
        json_object_set(object, "warnings", described);
}

static int run(const struct args *args, struct error *err)
{
    if (args_flag(args, "json") && args_flag(args, "quiet"))
        return error_set(err, -EINVAL, "--json and --quiet ask for different listings; give one of them");
    AUTO_STRV struct strv names = { 0 };
    int r = sandbox_list_names(&names, err);
    if (r < 0)
        return r;
    sweep_once();

    AUTO_JSON json_t *listing = json_pack("{s:[]}", "sandboxes");
    json_t *sandboxes = json_object_get(listing, "sandboxes");
    int status = 0;
    STRV_EACH(name, &names) {
        AUTO_SANDBOX struct sandbox sandbox = { 0 };
        /* One damaged record does not hide the other sandboxes. */
        AUTO_ERROR struct error problem = { 0 };
        r = naming_find(name, &sandbox, &problem);
        if (r == 0) {
            watch_catch_up(&sandbox);
            json_array_append_new(sandboxes, summary_of(&sandbox));
        } else if (r != -ENOENT) {
            error_print(&problem);
            status = EXIT_FAILED;
        }
    }

    /* Those of sandboxes that are gone too. */
    AUTO_JSON json_t *warnings = NULL;
    if (warnings_pending(NULL, &warnings, err) < 0) {
        error_print(err);
        status = EXIT_FAILED;
    }
    add_warnings(listing, warnings, NULL);
    JSON_EACH(sandbox, sandboxes)
        add_warnings(sandbox, warnings, json_get_text(sandbox, "id"));

    if (streq(args->root->name, DOCKER_PLUGIN_NAME))
        json_object_set(listing, "vms", sandboxes);
    if (args_flag(args, "json"))
        output_json(listing);
    else if (!args_flag(args, "quiet"))
        print_table(sandboxes);
    else
        JSON_EACH(sandbox, sandboxes)
            puts(json_get_text(sandbox, "name"));
    if (!args_flag(args, "json") && !args_flag(args, "quiet")) {
        warnings_show(warnings, false);
        warnings_keep_quiet();
    }
    return status;
}

static const struct cli_option options[] = {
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
