/* kitbox network learn */

#include "cli/network/network.h"
#include "cli/output.h"
#include "sandbox/kitbox.h"

static int run(const struct args *args, struct error *err)
{
    struct learn_request request = {
        .sandbox = args->operands.items[0],
        .folder = args_value(args, "output"),
        .narrow = args_flag(args, "inspect"),
    };
    return kitbox_learn_network(&request, &output_names, err);
}

const struct command command_network_learn = {
    .name = "learn",
    .summary = "Write a mixin that allows what a sandbox tried and its Kits did not grant",
    .usage = "SANDBOX",
    .completion.sandboxes = true,
    .details = "Reads the network log: what was refused, and what passed only by your own rules or --policy allow.\n"
               "It grants nothing. The sandbox chose these hosts, so review them before you pass the folder to "
               "--kit.",
    .options =
        (const struct option[]){
            { "output", 'o', "DIR", "A new or empty folder (default ./SANDBOX-network)" },
            { "inspect", 0, NULL, "Narrow by method and path, as is done for a sandbox under 'proxy --inspect'" },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
