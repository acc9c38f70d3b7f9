/* Stops the sandbox if one of its guards ends. Until then, whatever that guard has served fails inside. */
#pragma once

#include "supervisor/supervisor.h"

int guard_watch_begin(struct supervisor *supervisor, struct error *err);
