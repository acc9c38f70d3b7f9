/* The gate, as the user meets it. */
#pragma once

#include "base/json.h"

/*
 * Passes silently when `plan` stays within what was approved. Otherwise shows what is new, and asks on a
 * terminal, accepts with `yes`, or refuses. `previous` is the plan that this one replaces, or null.
 * `user_rules` are the sandbox's own (struct sandbox's `network`). Where those open hosts,
 * dropping a Kit's bounded entry lifts the bound, and so widens.
 */
int approve_plan(const json_t *plan, const json_t *previous, const json_t *user_rules, bool yes, struct error *err);
/* Returns 1 when that would have something to ask. */
int approve_is_needed(const json_t *plan, const json_t *previous, const json_t *user_rules, struct error *err);
