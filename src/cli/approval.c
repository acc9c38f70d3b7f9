#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/table.h"
#include "sandbox/kitbox.h"

static int run_ls(const struct args *args, struct error *err)
{
    AUTO_JSON json_t *approvals = NULL;
    int r = kitbox_list_approvals(&approvals, err);
    if (r < 0)
        return r;
    if (args_flag(args, "json")) {
        AUTO_JSON json_t *result = json_pack("{sO}", "approvals", approvals);
        output_json(result);
        return 0;
    }
    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "KIT", "APPROVED", "PERMISSIONS");
    JSON_EACH(approval, approvals) {
        AUTO_JSON json_t *shown = json_object();
        JSON_EACH(surface, json_object_get(approval, "surfaces"))
            JSON_EACH(line, surface)
                json_object_set_new(shown, json_string_value(line) ?: "", json_true());
        const char *origin = json_get_str(approval, "origin"), *time = json_get_str(approval, "time");
        if (json_object_size(shown) == 0)
            table_add(&table, origin, time, NULL);
        JSON_EACH_KEY(line, value, shown) {
            table_add(&table, origin, time, line);
            origin = time = "";
        }
    }
    table_print(&table);
    return 0;
}

static int run_revoke(const struct args *args, struct error *err)
{
    STRV_EACH(ref, &args->operands) {
        int r = kitbox_revoke_approval(ref, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static const struct command ls = {
    .name = "ls",
    .alias = "list",
    .summary = "List what you have approved, for each Kit repository or folder",
    .options =
        (const struct option[]){ { "json", 0, NULL, "Print {approvals: [{origin, time, surfaces}]}" }, { NULL } },
    .run = run_ls,
};

static const struct command revoke_command = {
    .name = "revoke",
    .alias = "rm",
    .summary = "Forget an approval, so that the Kit's next use asks again",
    .usage = "REF...",
    .details = "So does the next command in a sandbox that has the Kit. One that runs loses its network, credentials,\n"
               "ports and SSH agent until then.",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run_revoke,
};

const struct command command_approval = {
    .name = "approval",
    .summary = "List and revoke the permissions that you approved",
    .subcommands = (const struct command *const[]){ &ls, &revoke_command, NULL },
};
