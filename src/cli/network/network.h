/* The `network` commands. */
#pragma once

#include "cli/command.h"

extern const struct command command_network_check;
extern const struct command command_network_learn;
extern const struct command command_network_log;
extern const struct command command_network_proxy;
