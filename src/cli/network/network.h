/* The `network` commands. */
#pragma once

#include "cli/command.h"

extern const struct command command_network_check;
extern const struct command command_network_learn;
extern const struct command command_network_log;
extern const struct command command_network_proxy;
extern const struct command command_sbx_approval;

/* The blocked requests of the sandbox `name`, or of all if it is null. */
int requests_print(const char *name, bool with_dismissed, bool as_json, struct error *err);
