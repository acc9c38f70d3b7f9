/* Which capability requests this runtime can enforce. Selection asks here, so nothing is granted and ignored. */
#pragma once

#include "planner/planner.h"
#include "store/settings.h"

/* Null to accept the request; otherwise the reason and the remedy, which the caller frees. */
char *support_refusal(const struct plan_request *request, const char *type, const json_t *config, bool optional);
bool support_enforces(const char *type);
/* The types that this back end enforces, sorted. A request for one can still be refused for its config. */
void support_types(enum isolation isolation, struct strv *types);
/* Stores the values of --reject-capability, as the setting "rejected". */
int support_reject(const struct strv *given, struct settings *settings, struct error *err);
