/* Applies the user's terminal type, locale and time zone to a command. */
#pragma once

#include "wire/preferences.h"

/* With init's rights, before the command's process is made. It changes the "env" of `request`. */
void preferences_apply(const json_t *request);
/* Gives a new terminal the {keys, flowControl} of the user's. `host` is null if they have none. */
void preferences_set_modes(int terminal, const json_t *host);
