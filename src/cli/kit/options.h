/* The options that say when a Kit is pulled, how one is built on demand, and who must have signed one. */
#pragma once

#include "base/json.h"
#include "cli/command.h"
#include "sandbox/request/sources.h"

extern const struct option kit_pull_options[];

/* --pull and --quiet; the rest of `ret` is zeroed. */
int kit_pull_from_args(const struct args *args, struct pull_options *ret, struct error *err);

/* What build/signature.h takes, or null when no option asks for a signature. */
int signer_from_args(const struct args *args, json_t **ret, struct error *err);
