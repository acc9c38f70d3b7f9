/* The host's end of one command in a sandbox. */
#pragma once

#include "sandbox/launch.h"

struct session_mode {
    bool input;    /* our standard input goes to the command */
    bool terminal; /* the command gets a terminal of the sandbox's own */
    bool detached; /* return as soon as it has started */
    bool logged;   /* for session_open(): the stream carries its output alone, and it outlives the stream */
};

/*
 * Runs a command through the supervisor's connection `control`, and returns its exit status. Only bytes
 * cross: no descriptor of the host ever enters the sandbox.
 */
int session_run(int control, const struct launch *launch, const struct session_mode *mode, struct error *err);

/* Only starts the command, and returns its stream (init/protocol.h). That it cannot start is an error. */
int session_open(int control, const struct launch *launch, const struct session_mode *mode, struct error *err);
