#include <stdio.h>

#include "cli/kit/kit.h"
#include "cli/kit/options.h"
#include "cli/output.h"
#include "compose/compose.h"
#include "compose/gate.h"
#include "planner/source.h"

/* A list of one Kit, as gate_attribute() takes it. */
static int read_side(const struct args *args, size_t operand, json_t **ret, struct error *err)
{
    struct pull_options pull;
    AUTO_MEMBER struct member member = { 0 };
    AUTO_JSON json_t *surface = NULL;
    int r = kit_pull_from_args(args, &pull, err);
    if (r == 0)
        r = source_load(args->operands.items[operand], SOURCE_TO_READ, NULL, &pull, &member, err);
    if (r == 0)
        r = compose_asked(&member, &surface, err);
    if (r == 0)
        *ret = json_pack("[{ss sO}]", "name", member.name, "surface", surface);
    return r;
}

static int run(const struct args *args, struct error *err)
{
    AUTO_JSON json_t *old = NULL;
    AUTO_JSON json_t *new = NULL;
    int r = read_side(args, 0, &old, err);
    if (r < 0)
        return r;
    r = read_side(args, 1, &new, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *changes = gate_compare(json_object_get(json_array_get(old, 0), "surface"),
                                             json_object_get(json_array_get(new, 0), "surface"), false);
    gate_attribute(changes, old, new);
    bool widens = gate_widens(changes);

    if (args_flag(args, "json")) {
        AUTO_JSON json_t *result = json_pack("{sb sO}", "widens", widens, "changes", changes);
        output_json(result);
    } else {
        AUTO_FREE char *text = gate_render(changes, "Wider, and so in need of approval:",
                                           "Narrower, or within what it had:", output_wants_color(STDOUT_FILENO));
        fputs(*text ? text : "No change in permissions.\n", stdout);
    }
    return widens ? EXIT_REFUSED : 0;
}

const struct command command_kit_diff = {
    .name = "diff",
    .summary = "Show which permissions a new version of a Kit gains and loses",
    .usage = "OLD NEW",
    .details = "Each is a descriptor file, a folder or a reference. Args are at their defaults.\n"
               "The exit status is 2 when NEW is wider, 0 when it is not, and 1 when either cannot be read.",
    .options = (const struct option[]){ { "json", 0, NULL, "Print {widens, changes}" },
                                        { "", .include = kit_pull_options },
                                        { NULL } },
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
