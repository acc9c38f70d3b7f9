/* The host's side of published ports. Each connection, and each UDP client, gets a "forward" stream to init. */
#pragma once

#include <netinet/in.h>

#include "supervisor/supervisor.h"

enum {
    PUBLISH_MAX_CONNECTIONS = 256, /* TCP, over all ports and shared sockets */
    PUBLISH_MAX_UDP_CLIENTS = 64,  /* over all ports; a new one displaces the longest silent */
};

struct publication {
    uv_poll_t watch;
    struct supervisor *supervisor;
    int fd;
    json_t *port;    /* as wanted: caps/ports.h */
    json_t *request; /* for init */
    uint16_t bound;
    struct publication *next;
};

/* Makes `wanted` the published ports. On failure they stay as they were. */
int publish_apply(struct supervisor *supervisor, const json_t *wanted, struct error *err);

/* Returns a stream that leads to the port's service, or a negative errno. It does not block. */
int publish_open_stream(const struct publication *publication);

/* Takes over two sockets, and copies between them. It counts as a connection of `publication`, which may be null. */
void publish_tcp_join(uv_loop_t *loop, const struct publication *publication, int first, int second);

/* Each transport serves its readable socket, and drops the clients of a port that is taken back. */
void publish_tcp_accept(struct publication *publication);
void publish_tcp_drop(const struct publication *publication);
void publish_udp_receive(struct publication *publication);
void publish_udp_drop(const struct publication *publication);
