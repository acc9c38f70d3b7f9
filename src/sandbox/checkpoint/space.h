/* Checkpoints in `df` and `prune`. */
#pragma once

#include "base/json.h"

/* Lets those expire that are due, and adds the bytes that this frees, or with `dry_run` would free, to `*bytes`. */
int checkpoints_prune(bool dry_run, uint64_t *bytes, struct error *err);
