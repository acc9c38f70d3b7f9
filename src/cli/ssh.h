/* The options that choose and narrow a sandbox's SSH agent. */
#pragma once

#include "base/json.h"
#include "cli/command.h"
#include "store/settings.h"

extern const struct cli_option ssh_options[];

/* `settings` has its workspaces already. */
int ssh_from_args(const struct args *args, struct settings *settings, struct error *err);
