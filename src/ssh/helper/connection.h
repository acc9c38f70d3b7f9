#pragma once

#include <libssh/server.h>

#include "base/error.h"

/* Serves a client that has exchanged keys, for the sandbox that `host` names, until either of them has gone. */
int connection_serve(ssh_session session, const char *host, struct error *err);
