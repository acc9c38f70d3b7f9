/* From a request to settings, by the table of options. No Kit is planned here, and nothing is stored. */
#pragma once

#include "sandbox/request/request.h"

/* Fills zeroed `settings`, which are to be freed after a failure too. The variables are not read yet. */
int request_make_settings(const struct sandbox_request *request, struct settings *settings, struct error *err);
/* Changes the settings of the sandbox that has `old_plan`, for a recreate. */
int request_revise_settings(const struct sandbox_request *request, const json_t *old_plan, struct settings *settings,
                            struct error *err);

/* Refuses an option for which no Kit in the draft's plan has a use. */
int request_check_effects(const struct sandbox_request *request, const struct sandbox *draft, struct error *err);
/* Tells the user of each option that does less than it seems to. */
void request_warn_of_effects(const struct sandbox_request *request, const struct sandbox *draft);
