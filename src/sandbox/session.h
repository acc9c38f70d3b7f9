/* The host's end of one command in a sandbox. */
#pragma once

#include "sandbox/launch.h"

struct session_mode {
    bool input;    /* our standard input goes to the command */
    bool terminal; /* the command gets a terminal of the sandbox's own */
    bool detached; /* return as soon as it has started */
};

/*
 * Runs a command through the supervisor's connection `control`, and returns its exit status. Only bytes
 * cross: no descriptor of the host ever enters the sandbox.
 */
int session_run(int control, const struct launch *launch, const struct session_mode *mode, struct error *err);
