/* Keeps a folder's checkpoints within their budget. docs/checkpoints.md states the rules. */
#pragma once

#include "base/json.h"

struct expiry {
    int store, objects;
    const json_t *records;
    uint64_t budget; /* bytes, for what only older checkpoints hold */
    int64_t now_ms;
    bool dry_run;
};

/* It reads no object, so it can be asked after each checkpoint. */
bool expiry_is_due(const struct expiry *expiry);
/* Removes the checkpoints that have expired, and the objects that nothing needs. */
int expiry_run(const struct expiry *expiry, uint64_t *ret_freed, struct error *err);
