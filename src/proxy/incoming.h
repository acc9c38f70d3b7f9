/* Connections from the sandbox, from accept() until it is known what carries them. */
#pragma once

#include "base/defs.h"

/* Takes over a TCP listener to which the sandbox's connections are redirected. */
void incoming_listen(int fd, bool ipv6);
/* Judges every open connection again, after the rules or the credentials have changed. */
void incoming_recheck(void);
/* Logs the refusals that were still waiting for a request to describe. */
void incoming_log_refusals(void);
