/* Runs the hooks of a setup in the sandbox, and keeps their output (store/hook_logs.h). */
#pragma once

#include "caps/type.h"

/* Those of the boot's phase, in order. It stops at the first that fails. `setup` has SETUP_HOOKS. */
int hooks_run(const struct boot *boot, const struct setup *setup, struct error *err);
