#pragma once

#include <stdio.h>

#include "cli/command.h"

/* `path` is the command as typed, such as "kitbox network log". */
void help_print(FILE *out, const struct command *command, const char *path);
