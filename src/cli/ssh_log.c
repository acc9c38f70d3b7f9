#include <stdio.h>

#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/table.h"
#include "sandbox/kitbox.h"

static void add_row(struct table *table, const json_t *entry)
{
    const char *user = json_get_str(entry, "user"), *space = json_get_str(entry, "namespace");
    AUTO_FREE char *purpose = user    ? xasprintf("login %s@%s", user, json_get_str(entry, "server") ?: "?")
                              : space ? xasprintf("namespace %s", space)
                                      : xstrdup("other data");
    table_add(table, json_get_str(entry, "time"), json_get_str(entry, "outcome"), purpose, json_get_str(entry, "key"),
              json_get_str(entry, "reason"));
}

static int show_log(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = kitbox_find(args->operands.items[0], &sandbox, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *entries = NULL;
    r = kitbox_ssh_log(&sandbox, &entries, err);
    if (args_flag(args, "json")) {
        JSON_EACH(entry, entries) {
            AUTO_FREE char *ascii = json_dumps(entry, JSON_COMPACT | JSON_ENSURE_ASCII);
            puts(ascii);
        }
        return r;
    }
    if (r < 0)
        return r;

    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "TIME", "OUTCOME", "FOR", "KEY", "REASON");
    JSON_EACH(entry, entries)
        add_row(&table, entry);
    table_print(&table);
    return 0;
}

const struct command command_ssh_log = {
    .name = "ssh-log",
    .summary = "Show what a sandbox asked your SSH agent to sign",
    .usage = "SANDBOX",
    .completion.sandboxes = true,
    .options = (const struct option[]){ { "json", 0, NULL, "Print one JSON object a line" }, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .run = show_log,
};
