/* The options that say when a Kit is pulled, how one is built on demand, and who must have signed one. */
#pragma once

#include "base/json.h"
#include "cli/command.h"
#include "image/image.h"

extern const struct cli_option kit_pull_options[], build_arg_options[], signer_options[];

/* --pull and --quiet; the rest of `ret` is zeroed. */
int kit_pull_from_args(const struct args *args, struct pull_options *ret, struct error *err);

/* `unused` is what a load has left of the values of --build-arg. */
int build_args_check_used(const json_t *unused, struct error *err);

/* What build/signature.h takes, or null when no option asks for a signature. */
int signer_from_args(const struct args *args, json_t **ret, struct error *err);
