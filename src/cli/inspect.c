#include "base/alloc.h"
#include "caps/ports.h"
#include "cli/commands.h"
#include "cli/kit/kit.h"
#include "cli/output.h"
#include "cli/table.h"
#include "sandbox/kitbox.h"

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

static void tabulate_ports_and_limits(const json_t *description, struct table *table)
{
    JSON_EACH(port, json_object_get(description, "ports")) {
        AUTO_FREE char *outside = ports_host_text(port), *inside = ports_sandbox_text(port);
        const char *name = json_get_text(port, "name");
        AUTO_FREE char *line = xasprintf("%s -> %s%s%s", outside, inside, *name ? " " : "", name);
        table_add(table, "port", line);
    }
    JSON_EACH(path, json_object_get(description, "sockets"))
        table_add(table, "socket", json_string_value(path));
    const json_t *resources = json_object_get(description, "resources");
    AUTO_FREE char *cpus = xasprintf("%g", json_number_value(json_object_get(resources, "cpus")));
    AUTO_FREE char *memory = xasprintf("%lld MiB", json_get_int(resources, "memory") >> 20);
    if (json_object_get(resources, "cpus"))
        table_add(table, "cpus", cpus);
    if (json_object_get(resources, "memory"))
        table_add(table, "memory", memory);
    JSON_EACH(line, json_object_get(resources, "shortfalls"))
        table_add(table, "shortfall", json_string_value(line));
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
    if (json_get_bool(description, "private"))
        table_add(&table, "private", "it writes to copies of its workspaces; the host's change only at 'kitbox apply'");
    if (streq(json_get_str(description, "isolation"), "ns"))
        table_add(&table, "note", "isolated by namespaces, so it shares this host's kernel");
    if (json_get_bool(description, "singleUser"))
        table_add(&table, "note", "with no subuid range it has one user, so sudo does not work");
    if (json_get_bool(description, "offline"))
        table_add(&table, "network", "offline");
    else
        tabulate_rules(json_object_get(description, "network"), &table);
    tabulate_ports_and_limits(description, &table);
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
    int r = kitbox_find(args->operands.items[0], &sandbox, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *description = NULL, *warnings = NULL;
    r = kitbox_inspect(&sandbox, &description, &warnings, err);
    if (r < 0)
        return r;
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
    .options = (const struct option[]){ { "json", 0, NULL, "Print JSON" }, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
