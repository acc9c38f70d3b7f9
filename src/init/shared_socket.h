/* The sandbox's end of a socket that the host shares with it. wire/init.h has the request. */
#pragma once

#include "base/json.h"

/* Returns the listener of a "listen" request, or of an "endpoint" request that has a path. */
int shared_socket_listen(const json_t *request, struct error *err);
/* Sends the host the next datagram that has arrived. */
void shared_socket_pass_datagram(int sock, int stream);
/* Mounts it over each of the host's socket files that the request names. */
int shared_socket_graft(const json_t *request, struct error *err);
