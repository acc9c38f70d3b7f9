#include "cli/kit/kit.h"

#include <stdio.h>

#include "cli/commands.h"
#include "cli/table.h"
#include "compose/gate.h"

void kit_print_table(const json_t *kits)
{
    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "KIT", "KIND", "REFERENCE", "DIGEST");
    JSON_EACH(kit, kits)
        table_add(&table, json_get_str(kit, "name"), json_get_str(kit, "kind"), json_get_str(kit, "ref"),
                  json_get_str(kit, "digest"));
    table_print(&table);
}

void kit_print_surface(const json_t *surface, const json_t *kits)
{
    AUTO_JSON json_t *changes = gate_compare(NULL, surface, false);
    gate_attribute(changes, NULL, kits);
    AUTO_FREE char *text = gate_render(changes, "Asks to:", "Also sets:", false);
    fputs(*text ? text : "Asks for no permissions.\n", stdout);
}

const struct command command_kit = {
    .name = "kit",
    .summary = "Check, compare, pin, build and publish Kits",
    .subcommands =
        (const struct command *const[]){ &command_kit_validate, &command_kit_inspect, &command_kit_resolve,
                                         &command_kit_diff, &command_kit_lock, &command_kit_init, &command_kit_build,
                                         &command_kit_push, &command_kit_pull, &command_kit_pushed, NULL },
};
