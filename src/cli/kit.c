#include "cli/kit.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/commands.h"
#include "compose/gate.h"

const struct cli_option kit_pull_options[] = {
    { "pull", 0, "WHEN", "Ask the registry: always, missing (the default) or never" },
    { NULL },
};

int kit_pull_from_args(const struct args *args, struct pull_options *ret, struct error *err)
{
    static const char *const names[] = { [PULL_MISSING] = "missing", [PULL_ALWAYS] = "always", [PULL_NEVER] = "never" };
    const char *given = args_value(args, "pull") ?: "missing";
    TABLE_EACH(name, names)
        if (streq(*name, given)) {
            *ret = (struct pull_options){ .policy = (enum pull_policy)(name - names) };
            return 0;
        }
    return error_set(err, -EINVAL, "--pull takes always, missing or never, not \"%s\"", given);
}

void kit_print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
}

void kit_print_line(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *line = xvasprintf(format, args);
    va_end(args);
    AUTO_FREE char *safe = text_printable(line);
    puts(safe);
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
