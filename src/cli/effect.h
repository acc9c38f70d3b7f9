/* What the command line asks for and the sandbox could not give is said before anything is approved. */
#pragma once

#include "cli/command.h"
#include "store/record.h"

/* A request that was skipped counts: its note gives the reason. */
bool effect_is_asked_for(const json_t *plan, const char *type);

/*
 * Refuses an option for which no Kit in the draft's plan has a use, and a limit that this host cannot apply. `previous` is
 * the plan that the draft replaces, or null.
 */
int effect_check(const struct args *args, const json_t *previous, const struct sandbox *draft, struct error *err);
