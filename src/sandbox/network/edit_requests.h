/* The part of a struct network_edit that is about the user's rules for single requests. */
#pragma once

#include "policy/request_rule.h"
#include "sandbox/network/edit.h"
#include "store/network_rules.h"

/* Removes and adds those rules. `other_removals` gets the values of --remove that are not such rules. */
int edit_requests(const struct network_edit *edit, struct sandbox *sandbox, struct strv *other_removals,
                  struct error *err);
/* Adds a line for each of the new ones that lets nothing through under `policy`. */
void edit_requests_explain(const struct network_edit *edit, const struct policy *policy, struct strv *lines);
