/* checkpoint, checkpoints and undo. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/table.h"

static const char *operand(const struct args *args, size_t index)
{
    return index < args->operands.len ? args->operands.items[index] : NULL;
}

static int run_checkpoint(const struct args *args, struct error *err)
{
    int64_t id = 0;
    int r = kitbox_take_checkpoint(operand(args, 0), operand(args, 1), &id, err);
    if (r == 0)
        printf("%jd\n", (intmax_t)id);
    return r;
}

const struct command command_checkpoint = {
    .name = "checkpoint",
    .summary = "Take a checkpoint of a folder or of a sandbox's workspaces, and print its id",
    .usage = "[SANDBOX|DIR] [NAME]",
    .details = "Sandboxes take their own at each start and each run, and every minute while files change.\n"
               "One with a NAME never expires.",
    .completion.sandboxes = true,
    .max_operands = 2,
    .run = run_checkpoint,
};

static void print_checkpoints(const json_t *checkpoints)
{
    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "ID", "CREATED", "KIND", "SANDBOX", "NAME", "ADDED");
    JSON_EACH(checkpoint, checkpoints) {
        AUTO_FREE char *id = xasprintf("%" JSON_INTEGER_FORMAT, json_get_int(checkpoint, "id"));
        AUTO_FREE char *size = text_size((uint64_t)json_get_int(checkpoint, "bytes"));
        table_add(&table, id, json_get_str(checkpoint, "created"), json_get_str(checkpoint, "kind"),
                  json_get_str(checkpoint, "sandbox"), json_get_str(checkpoint, "name"), size);
    }
    table_print(&table);
}

static int remove_checkpoints(const struct args *args, struct error *err)
{
    if (args_flag(args, "json"))
        return error_set(err, -EINVAL, "--json is for the list; drop it");
    AUTO_STRV struct strv wanted = { 0 };
    args_values(args, "rm", &wanted);
    if (args_flag(args, "rm-all") && wanted.len > 0)
        return error_set(err, -EINVAL, "--rm-all leaves nothing for --rm; drop one of the two");
    STRV_EACH(one, &wanted) {
        int r = kitbox_remove_checkpoints(operand(args, 0), one, err);
        if (r < 0)
            return r;
    }
    return wanted.len > 0 ? 0 : kitbox_remove_checkpoints(operand(args, 0), NULL, err);
}

static int run_checkpoints(const struct args *args, struct error *err)
{
    if (args_value(args, "rm") || args_flag(args, "rm-all"))
        return remove_checkpoints(args, err);
    AUTO_JSON json_t *checkpoints = NULL;
    int r = kitbox_list_checkpoints(operand(args, 0), &checkpoints, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *result = json_pack("{s:O}", "checkpoints", checkpoints);
    if (args_flag(args, "json"))
        output_json(result);
    else
        print_checkpoints(checkpoints);
    return 0;
}

const struct command command_checkpoints = {
    .name = "checkpoints",
    .summary = "List or remove the checkpoints of a folder, oldest first",
    .usage = "[SANDBOX|DIR]",
    .options =
        (const struct option[]){
            { "json", 0, NULL,
              "Print {checkpoints: [{id, name, kind, created, sandbox, folder, private, bytes, uncovered}]}" },
            { "rm", 0, "CHECKPOINT", "Remove the one with this id or name; repeatable" },
            { "rm-all", 0, NULL, "Remove them all" },
            { 0 },
        },
    .completion.sandboxes = true,
    .max_operands = 1,
    .run = run_checkpoints,
};

static int run_undo(const struct args *args, struct error *err)
{
    return kitbox_undo(
        &(struct undo_request){ operand(args, 0), args_value(args, "to"), &args->rest, args_flag(args, "yes") }, err);
}

const struct command command_undo = {
    .name = "undo",
    .summary = "Take back what has changed in a workspace since the latest run or start",
    .usage = "[SANDBOX|DIR] [-- PATH...]",
    .details =
        "Files, modes, links, and git's history, refs and index go back. A checkpoint is taken first, so an undo\n"
        "can be undone. A private workspace goes back to what the host has.",
    .options =
        (const struct option[]){
            { "to", 0, "CHECKPOINT", "Go back to the one with this id or name" },
            { "yes", 'y', NULL, "Do not ask" },
            { 0 },
        },
    .completion.sandboxes = true,
    .max_operands = 1,
    .takes_rest = true,
    .run = run_undo,
};
