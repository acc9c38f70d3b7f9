/* kitbox as a plugin of the Docker client, and as `sbx`. */
#pragma once

#include "cli/command.h"

/* As command_main(), but in the way of the tool that `argv[0]` names. */
int other_names_main(const struct command *root, char **argv);
