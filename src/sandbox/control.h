/* Talking to a sandbox's supervisor. */
#pragma once

#include "sandbox/record.h"

/* Never waits for the sandbox. */
bool control_is_running(const struct sandbox *sandbox);

/* Has a running sandbox apply its stored rules and secrets, and waits until it has. A stopped one is no
 * error. */
int control_reload(const struct sandbox *sandbox, struct error *err);
