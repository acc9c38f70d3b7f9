/* What the user is told of a new sandbox. Each note is said once (sandbox/report/notes.h). */
#pragma once

#include "sandbox/request/request.h"

/* Of the optional requests that the plan goes without. */
void announce_skipped(const json_t *plan);
/* Of how the sandbox is isolated, and of what it shares beyond its workspaces. */
void announce_created(const struct sandbox_request *request, const struct sandbox *sandbox);
