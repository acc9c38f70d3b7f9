/* The agent that holds the keys. */
#pragma once

#include "base/buf.h"

/* Returns a connection, or a negative errno. `line` is the client's (wire/service_helper.h). */
int backing_connect(int line);
/* Sends a message and appends the answer, both without their length. Returns a negative errno. */
int backing_ask(int agent, struct slice message, struct buf *answer);
