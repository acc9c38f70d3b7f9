#pragma once

#include "ssh/helper/channel.h"

/* Carries out a request on a session's channel. What is not listed there fails, which covers X11 forwarding. */
int session_take_request(struct channel *channel, ssh_message request, const struct login *login, struct error *err);
