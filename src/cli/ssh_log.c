#include <stdio.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "caps/ssh_agent/helper/journal.h"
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
    AUTO_CLOSE int dir = r < 0 ? r : sandbox_open_dir(&sandbox, err);
    if (dir < 0)
        return dir;
    AUTO_BUF struct buf text = { 0 };
    static const char *const files[] = { JOURNAL_OLDER_FILE, JOURNAL_FILE };
    TABLE_EACH(file, files) {
        r = read_file_at(dir, *file, 2 * (size_t)JOURNAL_FILE_LIMIT, &text);
        if (r < 0 && r != -ENOENT)
            return error_code(err, r, "cannot read %s", *file);
    }

    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "TIME", "OUTCOME", "FOR", "KEY", "REASON");
    struct slice lines = buf_slice(&text);
    for (struct slice line; slice_take_field(&lines, '\n', &line);) {
        AUTO_JSON json_t *entry = json_loadb(line.data, line.len, 0, NULL);
        if (json_get_int(entry, "format") > JOURNAL_FORMAT)
            return error_set(err, -EPROTO, "the log was written by a newer kitbox; upgrade this one");
        AUTO_FREE char *ascii = json_dumps(entry, JSON_COMPACT | JSON_ENSURE_ASCII);
        if (!ascii)
            notice("warning: a line of the log is damaged");
        else if (args_flag(args, "json"))
            puts(ascii);
        else
            add_row(&table, entry);
    }
    if (!args_flag(args, "json"))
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
