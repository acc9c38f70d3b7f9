/* The host's Unix sockets that the user shares by name. supervisor/socket_relay.h carries the bytes. */
#pragma once

#include "store/record.h"

enum {
    SHARED_SOCKETS_LIMIT = 16
};

/* Checks a path that the user typed, and adds it to the settings. */
int shared_sockets_add(struct settings *settings, const char *given, struct error *err);
int shared_sockets_remove(struct settings *settings, const char *given, struct error *err);
/* Whether sharing `socket` would add nothing. */
bool shared_sockets_include(const struct settings *settings, const struct shared_socket *socket);
/* The list of their paths. */
json_t *shared_sockets_describe(const struct settings *settings);

/* Has a sandbox that is starting serve them. They exist when this returns. */
int shared_sockets_open(const struct sandbox *sandbox, int control, struct error *err);
/* SOCK_STREAM, SOCK_DGRAM or SOCK_SEQPACKET; the first if nothing is served there now. */
int shared_sockets_type(const char *source);
/* Returns a connection to the host's server, which does not block; -EAGAIN means that it is busy. */
int shared_sockets_connect(const char *source, int type, struct error *err);
