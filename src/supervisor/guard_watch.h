/*
 * Stops the sandbox if one of its guards ends; until then, whatever that guard has served fails inside. It also does so if
 * a change on the host has left a file that git obeys unprotected (workspace/lapse.h).
 */
#pragma once

#include "supervisor/supervisor.h"

int guard_watch_begin(struct supervisor *supervisor, struct error *err);
/* Looks for such a change at once, so that no new command is let in after it. */
bool guard_watch_stops_now(struct supervisor *supervisor);
