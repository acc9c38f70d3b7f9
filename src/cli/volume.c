#include <stdio.h>

#include "base/alloc.h"
#include "base/spelling.h"
#include "caps/storage.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/table.h"

enum {
    SHORT_ID = 12
};

static int run_ls(const struct args *args, struct error *err)
{
    AUTO_JSON json_t *volumes = NULL;
    int r = storage_list(&volumes, err);
    if (r < 0)
        return r;
    if (args_flag(args, "json")) {
        AUTO_JSON json_t *result = json_pack("{s:O}", "volumes", volumes);
        output_json(result);
        return 0;
    }
    AUTO_TABLE struct table table = { 0 };
    if (!args_flag(args, "quiet"))
        table_add(&table, "ID", "KIND", "OWNER", "PATH", "IN USE", "ON THE HOST", "WORKSPACE");
    JSON_EACH(volume, volumes) {
        AUTO_FREE char *id = xstrndup(json_get_text(volume, "id"), SHORT_ID);
        if (args_flag(args, "quiet"))
            puts(id);
        else
            table_add(&table, id, json_get_str(volume, "kind"), json_get_str(volume, "owner"),
                      json_get_str(volume, "path"), json_get_bool(volume, "inUse") ? "yes" : "no",
                      json_get_str(volume, "folder"), json_get_str(volume, "workspace"));
    }
    table_print(&table);
    return 0;
}

static bool is_named(const json_t *volume, const char *operand)
{
    const char *rest = after_prefix(operand, json_get_text(volume, "owner"));
    if (rest && (*rest == '\0' || (*rest == ':' && streq(rest + 1, json_get_str(volume, "path")))))
        return true;
    return strlen(operand) >= SHORT_ID && after_prefix(json_get_text(volume, "id"), operand);
}

static int no_such_volume(const json_t *volumes, const char *operand, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    JSON_EACH(volume, volumes) {
        const char *owner = json_get_text(volume, "owner");
        /* The owner alone would stand for all of its volumes. */
        strv_add_owned(&names, strchr(operand, ':') ? xasprintf("%s:%s", owner, json_get_text(volume, "path"))
                                                    : xstrdup(owner));
    }
    AUTO_FREE char *hint = spelling_hint(operand, &names, "; 'kitbox volume ls' lists them");
    return error_set(err, -ENOENT, "there is no volume %s%s", operand, hint);
}

static int remove_named(const json_t *volumes, const char *operand, struct error *err)
{
    int r = no_such_volume(volumes, operand, err);
    JSON_EACH(volume, volumes) {
        if (!is_named(volume, operand))
            continue;
        r = storage_remove(volume, err);
        if (r < 0)
            return r;
        printf("%.*s\n", SHORT_ID, json_get_text(volume, "id"));
    }
    return r;
}

static int run_rm(const struct args *args, struct error *err)
{
    AUTO_JSON json_t *volumes = NULL;
    int r = storage_list(&volumes, err);
    STRV_EACH(operand, &args->operands)
        if (r >= 0)
            r = remove_named(volumes, operand, err);
    return r;
}

static const struct command ls = {
    .name = "ls",
    .alias = "list",
    .summary = "List volumes and host mounts, also those of removed sandboxes",
    .options =
        (const struct cli_option[]){
            { "json", 0, NULL, "Print {volumes: [{id, kind, owner, path, config, folder, inUse, workspace}]}" },
            { "quiet", 'q', NULL, "Print only ids" },
            { 0 },
        },
    .run = run_ls,
};

static const struct command rm = {
    .name = "rm",
    .alias = "remove",
    .summary = "Delete stored data for good",
    .usage = "ID|OWNER[:PATH]...",
    .details = "OWNER is a sandbox name or, for a host mount, a Kit's repository or folder. Without PATH, all of its\n"
               "storage goes. A stopped sandbox finds the path empty at its next start.",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run_rm,
};

const struct command command_volume = {
    .name = "volume",
    .summary = "List and delete the storage that outlasts sandboxes",
    .subcommands = (const struct command *const[]){ &ls, &rm, NULL },
};
