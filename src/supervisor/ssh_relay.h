/* kitbox-ssh-agent, of which at most one runs. */
#pragma once

#include "base/json.h"

/* Has it serve `grant` (caps/ssh_agent/helper/filter.h) on `stream`, and keep its record in the folder `dir`. */
int ssh_relay_start(const json_t *grant, int stream, int dir, struct error *err);
/* Once this returns, nothing reaches the backing agent. */
void ssh_relay_stop(void);
