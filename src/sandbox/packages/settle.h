/* --allow-packages, as the user meets it. */
#pragma once

#include "sandbox/request/request.h"

/* By the user's choice, or by default. */
bool packages_are_wanted(const struct sandbox *sandbox);

/* Shows the sources and adds them to the draft's plan. Those that `previous`, unless null, lacked need approval. */
int packages_settle(const struct sandbox_request *request, const json_t *previous, struct sandbox *draft,
                    struct error *err);
