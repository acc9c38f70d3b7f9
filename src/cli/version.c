#include <stdio.h>

#include "cli/commands.h"

static int run(UNUSED const struct args *args, UNUSED struct error *err)
{
    puts("kitbox " KITBOX_VERSION " (Sandbox Kit Specification v3)");
    return 0;
}

const struct command command_version = {
    .name = "version",
    .alias = "--version",
    .summary = "Show the version",
    .run = run,
};
