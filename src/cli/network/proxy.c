/* kitbox network proxy */
#include <stdio.h>

#include "base/alloc.h"
#include "base/netplan.h"
#include "cli/network/network.h"
#include "cli/table.h"
#include "policy/request_rule.h"
#include "sandbox/kitbox.h"

static bool user_reopens(const struct policy *policy, const char *text)
{
    struct attempt attempt = { 0 };
    return host_parse_authority(slice_of(text), &attempt.host, &attempt.port) &&
           attempt_judge(policy, &attempt).action != POLICY_DENY;
}

static int print_closed_hosts(const struct sandbox *sandbox, struct error *err)
{
    AUTO_POLICY struct policy *policy = NULL;
    int r = network_policy(sandbox, "runtime", &policy, err);
    if (r < 0)
        return r;

    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "CLOSED BY --policy deny", "KIT");
    JSON_EACH(entry, network_kit_entries(sandbox, "runtime", "allow")) {
        JSON_EACH(host, json_object_get(entry, "hosts")) {
            const char *text = json_string_value(host);
            if (!user_reopens(policy, text) && !json_has_str(json_object_get(sandbox->network, "allow-host"), text))
                table_add(&table, text, json_get_str(entry, "kit"));
        }
    }
    if (table.cells.len > table.columns)
        table_print(&table);
    return 0;
}

static char *join(const json_t *entry, const char *key)
{
    AUTO_STRV struct strv items = { 0 };
    json_to_strv(json_object_get(entry, key), &items);
    return items.len > 0 ? strv_join(&items, ",") : NULL;
}

static void add_kit_rows(struct table *table, const json_t *entries, const char *label, const char *phase)
{
    JSON_EACH(entry, entries) {
        AUTO_FREE char *methods = join(entry, "methods");
        AUTO_FREE char *paths = join(entry, "paths");
        AUTO_FREE char *from = xasprintf("Kit %s", json_get_text(entry, "kit"));
        JSON_EACH(host, json_object_get(entry, "hosts"))
            table_add(table, label, json_string_value(host), methods, paths, phase, from);
    }
}

static void add_user_row(struct table *table, const char *option, const char *text)
{
    struct request_rule rule;
    if (streq(option, REQUEST_RULE_KEY) && text && !request_rule_parse(text, &rule)) {
        AUTO_FREE char *host = host_with_port(rule.host.name, rule.port);
        table_add(table, option, host, rule.method, rule.path, "both", "you");
    } else {
        table_add(table, option, text, NULL, NULL, "both", "you");
    }
}

static void print_rules(const struct sandbox *sandbox)
{
    const char *mode = json_get_str(sandbox->network, "policy") ?: "kit";
    if (sandbox->settings.offline)
        puts("offline: nothing is reachable");
    printf("policy:  %s\ninspect: %s\n", mode, json_get_bool(sandbox->network, "inspect") ? "on" : "off");

    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "RULE", "HOST", "METHODS", "PATHS", "PHASE", "FROM");
    JSON_EACH_KEY(option, patterns, sandbox->network)
        JSON_EACH(pattern, patterns)
            add_user_row(&table, option, json_string_value(pattern));
    TABLE_EACH(phase, network_phases) {
        add_kit_rows(&table, network_kit_entries(sandbox, *phase, "allow"), streq(mode, "deny") ? "closed" : "allow",
                     *phase);
        add_kit_rows(&table, network_kit_entries(sandbox, *phase, "deny"), "deny", *phase);
    }
    if (table.cells.len > table.columns) {
        putchar('\n');
        table_print(&table);
    }
}

static int run(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = sandbox_load(args->operands.items[0], &sandbox, err);
    if (r < 0)
        return r;
    if (args->given_count == 0) {
        print_rules(&sandbox);
        return 0;
    }
    CLEANUP(network_edit_free) struct network_edit edit = { 0 };
    args_fill(args, network_edit_options, &edit);
    r = kitbox_edit_network(&sandbox, &edit, err);
    if (r < 0)
        return r;
    if (edit.no_inspect)
        notice("HTTPS is still read, so that the rules hold; --bypass-host HOST leaves a host unread");
    return streq(edit.policy, "deny") ? print_closed_hosts(&sandbox, err) : 0;
}

const struct command command_network_proxy = {
    .name = "proxy",
    .summary = "Show or change a sandbox's network rules",
    .usage = "SANDBOX",
    .completion.sandboxes = true,
    .details = "With no option, prints the rules in force. Changes apply at once, also to open connections, and\n"
               "outlast a restart. A Kit's deny and your block always win, and a host that a Kit bounds by method\n"
               "or path stays bounded, except for a request that --allow-request names.\n\n"
               "HOST is a name or an address, with or without :PORT. *.a.test is one more label and **.a.test one\n"
               "or more. localhost:PORT opens that port of this host as " NET_GATEWAY_NAME ":PORT.",
    .options = network_edit_options,
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
