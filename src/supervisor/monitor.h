/* The supervisor's side of kitbox-monitor (wire/monitor.h), and its word to the user when memory has run out. */
#pragma once

#include "supervisor/supervisor.h"

/* Once the back end runs. The loop is stopped if the sandbox must stop, or if the monitor ends. */
int monitor_start(struct supervisor *supervisor, struct error *err);
/* Posts what the monitor has reported, and the processes that the kernel has killed for memory since the last call. */
void monitor_collect(void);
/* Whether the user has been told why the sandbox stops. */
bool monitor_has_explained(void);
/* After the back end has stopped. */
void monitor_stop(void);
