/* The host's end of one command in a sandbox. */
#pragma once

#include "caps/launch.h"

struct exec_mode {
    bool input;    /* our standard input goes to the command */
    bool terminal; /* the command gets a terminal of the sandbox's own */
    bool detached; /* return as soon as it has started */
    bool logged;   /* for exec_open(): the stream carries its output alone, and it outlives the stream */
};

/*
 * Runs a command through the supervisor's connection `control`, and returns its exit status. Only bytes
 * cross: no descriptor of the host ever enters the sandbox.
 */
int exec_relay(int control, const struct launch *launch, const struct exec_mode *mode, struct error *err);

/* Only starts the command, and returns its stream (wire/init.h). That it cannot start is an error. */
int exec_open(int control, const struct launch *launch, const struct exec_mode *mode, struct error *err);
