/* Which capability requests this runtime can enforce. Selection asks here, so nothing is granted and ignored. */
#pragma once

#include "sandbox/planner.h"

/* Null to accept the request; otherwise the reason and the remedy, which the caller frees. */
char *support_refusal(const struct plan_request *request, const char *type, const json_t *config, bool optional);
