/* The options -e and --env-file, as `docker run` reads them. */
#pragma once

#include "base/json.h"
#include "cli/command.h"
#include "store/settings.h"

extern const struct cli_option environment_options[];

/*
 * {NAME: value}. A name without a value takes ours, if we have one. -e wins over a file. `settings` are those of the
 * sandbox that gets them, whose links in its workspaces must not choose the file.
 */
int environment_from_args(const struct args *args, const struct settings *settings, json_t **ret, struct error *err);
