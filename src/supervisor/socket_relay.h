/* The host's side of the sockets that the user shares (workspace/shared_sockets.h). */
#pragma once

#include "supervisor/supervisor.h"

/* Asks init to listen for the next of them, which must have this index. Returns a stream on which it will reply. */
int socket_relay_add(struct supervisor *supervisor, size_t index, struct error *err);
/* Once init listens for all: serves their clients until the sandbox stops. */
int socket_relay_start(struct supervisor *supervisor, struct error *err);
