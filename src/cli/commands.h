/* The top-level commands. Each is defined in the file of its name. */
#pragma once

#include "cli/command.h"

extern const struct command command_approval;
extern const struct command command_kit;
extern const struct command command_kit_pull;
extern const struct command command_secret;
extern const struct command command_network;
extern const struct command command_version;
