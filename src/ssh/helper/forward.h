/* A connection that the client forwards, with -L, -D or -W. Init makes it, and only to the sandbox's own loopback. */
#pragma once

#include "ssh/helper/channel.h"

/* Asks init to connect to where `channel->opening` says. */
int forward_begin(struct channel *channel, const struct login *login, struct error *err);
/* Returns 1 once init has connected and the channel is open, and 0 while there is no answer. */
int forward_continue(struct channel *channel, struct error *err);
