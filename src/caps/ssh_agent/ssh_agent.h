/* ssh-agent@1. The user narrows it with the struct ssh_settings of store/settings.h. */
#pragma once

#include "caps/option.h"
#include "store/record.h"

extern const struct option ssh_agent_options[];

/* The socket of the backing agent, or null. It may not answer. */
const char *ssh_agent_socket(const struct settings *settings);
