/* ssh-agent@1. The user narrows it with the struct ssh_settings of store/settings.h. */
#pragma once

#include "store/record.h"

/* The socket of the backing agent, or null. It may not answer. */
const char *ssh_agent_socket(const struct settings *settings);
/* Why no agent can be offered on `socket`, or null. */
char *ssh_agent_refusal(const char *socket);

bool ssh_agent_is_granted(const struct sandbox *sandbox, const char *phase);
/* Serves the phase's grant, if there is one, until the phase ends. The socket exists when this returns. */
int ssh_agent_open(const struct sandbox *sandbox, int control, const char *phase, struct error *err);
