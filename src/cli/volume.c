#include <stdio.h>

#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/table.h"
#include "sandbox/kitbox.h"

static int run_ls(const struct args *args, struct error *err)
{
    AUTO_JSON json_t *volumes = NULL;
    int r = kitbox_list_volumes(&volumes, err);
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
        AUTO_FREE char *id = xstrndup(json_get_text(volume, "id"), VOLUME_SHORT_ID);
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

static int run_rm(const struct args *args, struct error *err)
{
    return kitbox_remove_volumes(&args->operands, &output_names, err);
}

static const struct command ls = {
    .name = "ls",
    .alias = "list",
    .summary = "List volumes and host mounts, also those of removed sandboxes",
    .options =
        (const struct option[]){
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
