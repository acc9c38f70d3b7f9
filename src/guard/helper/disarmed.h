/* Gives the sandbox, as its own copies, the hooks and settings that were disarmed for the host. It does so once. */
#pragma once

#include "guard/plan.h"

void disarmed_adopt(const struct guard_plan *plan, const char *source);
