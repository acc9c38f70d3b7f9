/* The gate, as the user meets it. */
#pragma once

#include "base/json.h"

/*
 * Passes silently when `plan` stays within what was approved. Otherwise shows what is new, and asks on a
 * terminal, accepts with `yes`, or refuses. `previous` is the plan that this one replaces, or null.
 */
int approve_plan(const json_t *plan, const json_t *previous, bool yes, struct error *err);
