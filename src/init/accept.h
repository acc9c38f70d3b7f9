/* Connections from inside the sandbox to a server of the host's, each on a stream of its own. */
#pragma once

#include "base/json.h"

/* Serves a "listen" request: keeps the port open for as long as the stream lasts. */
void accept_serve_listen(int stream, const json_t *request);
/* Serves an "accept" request: the next connection to that port. */
void accept_serve(int stream, const json_t *request);
