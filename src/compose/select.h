/* Which requests a sandbox gets (SPEC-v3 §7.1.1). A group is taken whole or not at all. */
#pragma once

#include "base/json.h"

struct selector {
    /* For a request of a known type: null to accept it, else the reason, which is freed. May be null. */
    char *(*refusal)(const void *context, const json_t *request);
    const void *context;
};

/*
 * `requests` are those of all Kits, in composition order. Sets "selected" in each, and appends to the plan's
 * `selection` and `skipped`. Refuses when a required one is not selected.
 */
int select_requests(json_t *requests, const struct selector *selector, json_t *plan, struct error *err);
