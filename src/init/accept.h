/* Sockets inside the sandbox that are served on the host. Each client gets a stream of its own. */
#pragma once

#include "base/json.h"

/* These serve the requests of their names (wire/init.h), and call listeners_drop() themselves. */
void accept_serve_endpoint(int stream, const json_t *request);
void accept_serve_listen(int stream, const json_t *request);
void accept_serve(int stream, const json_t *request);
