/* The host's end of one command in a sandbox. */
#pragma once

#include "caps/launch.h"
#include "sandbox/streams.h"

/*
 * Runs a command through the supervisor's connection `control`, and returns its exit status. Only bytes
 * cross: no descriptor of the host ever enters the sandbox.
 */
int exec_relay(int control, const struct launch *launch, const struct exec_mode *mode, const struct streams *streams,
               struct error *err);
