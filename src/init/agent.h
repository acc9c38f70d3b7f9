#pragma once

#include "base/json.h"

/* Serves an "agent" request: the SSH agent's socket, for as long as the stream lasts. */
void agent_serve(int stream, const json_t *request);
