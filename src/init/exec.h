#pragma once

#include "base/json.h"

/* The "exec" request of init/protocol.h: starts a command and serves its stream until it has ended. */
void exec_serve(int stream, const json_t *request);
