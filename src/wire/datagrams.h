/*
 * The datagrams of a UDP endpoint, on one stream between init and a helper. Each is a FRAME_DATAGRAM (wire/init.h)
 * whose payload starts with the address and the port of the sandbox's socket that sent it, or that is to get it.
 *
 * Neither side ever waits to write, or both could wait for each other. What does not fit is dropped, as UDP allows.
 */
#pragma once

#include "base/buf.h"

enum {
    DATAGRAM_LIMIT = 65507,             /* the most that IPv4 carries */
    DATAGRAM_BACKLOG_LIMIT = 256 << 10, /* bytes that wait to be written */
};

struct datagram_peer {
    uint32_t address; /* IPv4. Both are in the host's byte order */
    uint16_t port;
};

struct datagram {
    struct datagram_peer peer;
    struct slice contents;
};

struct datagram_stream {
    int fd;
    struct buf in, out;
    size_t taken; /* of `in` */
};

/* Frees the buffers, and leaves the descriptor open. */
void datagram_stream_clear(struct datagram_stream *stream);

/* What to poll for. */
short datagram_stream_events(const struct datagram_stream *stream);
/* Reads and writes what it can now. False once the stream has ended. Take all datagrams before the next call. */
bool datagram_stream_move(struct datagram_stream *stream);
/* Returns 1 and a datagram that lasts until the next move, 0 when no whole one is left, or -EBADMSG. */
int datagram_stream_take(struct datagram_stream *stream, struct datagram *ret);

bool datagram_stream_is_full(const struct datagram_stream *stream);
/* The next move sends it. It is dropped if it is too large, or the stream is full. */
void datagram_stream_add(struct datagram_stream *stream, struct datagram datagram);
