#include "cli/network/network.h"

#include "cli/commands.h"

const struct command command_network = {
    .name = "network",
    .summary = "See and change what a sandbox can reach",
    .subcommands = (const struct command *const[]){ &command_network_proxy, &command_network_check,
                                                    &command_network_log, &command_network_learn, NULL },
};
