/* The options that say how a Kit is built on demand, and who must have signed one from a registry. */
#pragma once

#include "base/json.h"
#include "cli/command.h"

extern const struct cli_option build_arg_options[], signer_options[];

/* Sets {[KIT.]NAME: value} in `values` for each --build-arg. */
int build_args_from_args(const struct args *args, json_t *values, struct error *err);
/* `unused` is what a load has left of those values. */
int build_args_check_used(const json_t *unused, struct error *err);

/* What build/signature.h takes, or null when no option asks for a signature. */
int signer_from_args(const struct args *args, json_t **ret, struct error *err);
