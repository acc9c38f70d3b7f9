#pragma once

#include "base/json.h"

/* Serves a "forward" request: one connection, or one UDP client, of a published port. */
void forward_serve(int stream, const json_t *request);
/* Serves a "connect" request: one connection that an SSH client forwards. */
void forward_serve_connect(int stream, const json_t *request);

/* Lets this process end when the sandbox stops, or an open connection would use up every stop's grace period. */
void forward_end_at_stop(void);
