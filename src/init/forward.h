#pragma once

#include "base/json.h"

/* Serves a "forward" request: one connection, or one UDP client, of a published port. */
void forward_serve(int stream, const json_t *request);
