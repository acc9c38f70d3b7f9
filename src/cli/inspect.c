#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/kit/kit.h"
#include "cli/output.h"
#include "cli/provisions.h"
#include "cli/summary.h"
#include "cli/table.h"
#include "sandbox/create/naming.h"
#include "sandbox/network/reach.h"
#include "sandbox/report/warnings.h"
#include "workspace/watch.h"

/* Those of the workspaces that are linked worktrees. */
static json_t *shared_repositories(const struct settings *settings)
{
    json_t *repositories = json_array();
    LIST_EACH(workspace, &settings->workspaces)
        if (!settings_clone_workspace(settings, workspace_index))
            json_array_append_new(repositories, json_string(workspace->repository));
    return repositories;
}

/* Not the whole plan: its environment and args may hold secrets, and this output gets pasted into reports. */
static json_t *describe(const struct sandbox *sandbox)
{
    json_t *kits = json_array();
    JSON_EACH(kit, json_object_get(sandbox->plan, "kits"))
        json_array_append_new(kits, json_pack("{s:s, s:s, s:s, s:s}", "name", json_get_text(kit, "name"), "kind",
                                              json_get_text(kit, "kind"), "ref", json_get_text(kit, "ref"), "digest",
                                              json_get_text(kit, "digest")));
    json_t *description = summary_of(sandbox);
    json_object_set_new(description, "kits", kits);
    json_object_set_new(description, "sharedRepositories", shared_repositories(&sandbox->settings));
    json_object_set_new(description, "singleUser", json_boolean(settings_have_one_user(&sandbox->settings)));
    provisions_describe(sandbox, description);
    json_object_set_new(description, "surface", reach_surface(sandbox));
    json_object_set(description, "network", sandbox->network);
    json_object_set_new(description, "created", json_string(sandbox->settings.created));
    json_object_set_new(description, "offline", json_boolean(sandbox->settings.offline));
    json_object_set_new(description, "template", json_string(sandbox->settings.template));
    static const char *const from_plan[] = { "skipped", "selection" };

    TABLE_EACH(key, from_plan)
        json_object_set(description, *key, json_object_get(sandbox->plan, *key));
    return description;
}

static void tabulate_rules(json_t *user_rules, struct table *table)
{
    const char *mode = json_get_str(user_rules, "policy");
    if (streq(mode, "allow"))
        table_add(table, "network", "--policy allow: every public host");
    if (streq(mode, "deny"))
        table_add(table, "network", "--policy deny: none of the Kits' hosts");
    JSON_EACH_KEY(option, patterns, user_rules) {
        JSON_EACH(pattern, patterns) {
            AUTO_FREE char *rule = xasprintf("--%s %s", option, json_string_value(pattern));
            table_add(table, "network", rule);
        }
    }
}

static void print_facts(const json_t *description)
{
    static const char *const keys[] = { "name", "id", "agent", "status", "isolation", "created" };
    AUTO_TABLE struct table table = { 0 };
    TABLE_EACH(key, keys)
        table_add(&table, *key, json_get_str(description, *key));
    if (json_get_str(description, "template"))
        table_add(&table, "template", json_get_str(description, "template"));
    JSON_EACH(workspace, json_object_get(description, "workspaces"))
        table_add(&table, "workspace", json_string_value(workspace));
    JSON_EACH(repository, json_object_get(description, "sharedRepositories"))
        table_add(&table, "repository", json_string_value(repository));
    if (streq(json_get_str(description, "isolation"), "ns"))
        table_add(&table, "note", "isolated by namespaces, so it shares this host's kernel");
    if (json_get_bool(description, "singleUser"))
        table_add(&table, "note", "with no subuid range it has one user, so sudo does not work");
    if (json_get_bool(description, "offline"))
        table_add(&table, "network", "offline");
    else
        tabulate_rules(json_object_get(description, "network"), &table);
    provisions_tabulate(description, &table);
    JSON_EACH(permission, json_object_get(description, "surface"))
        table_add(&table, "permission", json_string_value(permission));
    table_print(&table);
}

static void print_selection(const json_t *records)
{
    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "KIT", "PLACE", "REQUEST", "OUTCOME");
    JSON_EACH(record, records) {
        JSON_EACH(member, json_object_get(record, "members")) {
            const char *reason = json_get_bool(member, "accepted") ? "another request of its group was refused"
                                                                   : json_get_text(member, "reason");
            AUTO_FREE char *outcome =
                json_get_bool(record, "selected") ? xstrdup("selected") : xasprintf("skipped: %s", reason);
            table_add(&table, json_get_str(record, "kit"), json_get_str(member, "path"), json_get_str(member, "type"),
                      outcome);
        }
    }
    if (json_array_size(records) > 0) {
        putchar('\n');
        table_print(&table);
    }
}

static int run(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = naming_find(args->operands.items[0], &sandbox, err);
    if (r == 0)
        r = sandbox_check_format(&sandbox, err);
    if (r < 0)
        return r;
    watch_catch_up(&sandbox);
    AUTO_JSON json_t *warnings = NULL;
    r = warnings_pending(sandbox.id, &warnings, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *description = describe(&sandbox);
    json_object_set_new(description, "warnings", warnings_describe(warnings, NULL));
    if (args_flag(args, "json")) {
        output_json(description);
        return 0;
    }
    print_facts(description);
    putchar('\n');
    kit_print_table(json_object_get(description, "kits"));
    print_selection(json_object_get(description, "selection"));
    if (json_array_size(warnings) > 0)
        putchar('\n');
    output_warnings(warnings, false);
    return 0;
}

const struct command command_inspect = {
    .name = "inspect",
    .summary = "Show a sandbox's Kits, its permissions, and which requests were selected or skipped",
    .usage = "SANDBOX",
    .completion.sandboxes = true,
    .options = (const struct cli_option[]){ { "json", 0, NULL, "Print JSON" }, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
