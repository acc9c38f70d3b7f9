/* A draft is a sandbox that is not stored yet. These are the steps from a request to one that runs. */
#pragma once

#include "sandbox/request/request.h"

/* Fills a zeroed `draft` with an id, a name and settings. */
int draft_from_request(const struct sandbox_request *request, struct sandbox *draft, struct error *err);
/* Stores the request's variables, for the sandbox that has `settings`: the draft itself, or one that is reused. */
int draft_read_environment(const struct sandbox_request *request, const struct settings *settings,
                           struct sandbox *draft, struct error *err);

/* Makes the plan, has it approved, and fetches its layers. `previous` is the plan that it replaces, or null. */
int draft_complete(const struct sandbox_request *request, const json_t *previous, struct sandbox *draft,
                   struct error *err);

/* Completes and starts a new sandbox. Returns a connection to its supervisor. */
int draft_create(const struct sandbox_request *request, struct sandbox *draft, struct error *err);
