/* The bounds that the proxy puts on connections and requests. docs/limits.md lists them for users. */
#pragma once

enum {
    LIMIT_CONNECTIONS = 2048, /* from the sandbox, at one time */
    LIMIT_REQUESTS = 2048,    /* in flight, on all connections together */
    LIMIT_STREAMS = 128,      /* on one HTTP/2 connection */
    LIMIT_LINKS = 2304,       /* connections that carry HTTP to origins */
    LIMIT_IDLE_LINKS = 256,
    LIMIT_EXCHANGES = 2 * LIMIT_REQUESTS,    /* with the refused requests, whose answers may lie unread */
    LIMIT_UNSENT_FRAMES = 8 * LIMIT_STREAMS, /* that an HTTP/2 peer has provoked and does not read */

    LIMIT_HEAD_BYTES = 64 << 10, /* the first line and headers, or the trailers */
    LIMIT_FIELDS = 256,
    LIMIT_CONNECTION_OPTIONS = 24,
    LIMIT_CHUNK_LINE_BYTES = 4 << 10,
    LIMIT_HELLO_BYTES = 32 << 10,

    /* What one direction of one request holds before its sender has to wait. */
    WINDOW_BYTES = 256 << 10,
};

enum {
    TIMEOUT_REFUSED_MS = 800,   /* for a refused client to show that it could read a 403 */
    TIMEOUT_OPENING_MS = 30000, /* for a TLS handshake or a request head, once begun */
    TIMEOUT_DIAL_MS = 30000,
    TIMEOUT_IDLE_LINK_MS = 30000,
    TIMEOUT_LINGER_MS = 5000,        /* of silence from a client that has had its last response */
    TIMEOUT_HALF_CLOSED_MS = 600000, /* of silence after one side has finished sending */
};
