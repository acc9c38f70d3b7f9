#pragma once

#include <libssh/server.h>

#include "base/error.h"

/*
 * Exchanges keys with the client on our standard input and output, which lead to /dev/null afterwards. The session does
 * not block, and is the caller's to free after a failure too.
 */
int transport_open(ssh_session *ret, struct error *err);
