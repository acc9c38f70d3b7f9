/*
 * What both sides of HTTP/2 share: nghttp2 on a connection, and streams that fill one flow and drain another.
 *
 * A stream's window is returned only as its bytes leave the flow, which is the back-pressure. The
 * connection's window is returned at once, so that a stalled stream holds up no other.
 */
#pragma once

#include <nghttp2/nghttp2.h>

#include "proxy/conn.h"
#include "proxy/exchange.h"

struct http2_stream {
    int32_t id;
    struct exchange *exchange;
    struct flow *incoming;
    struct flow *outgoing;
    size_t unreturned; /* bytes received whose window has not been given back */
    size_t header_bytes;
    bool head_sent;
    bool paused;
    bool wide;
    LIST_ENTRY(http2_stream) entry;
};

struct http2 {
    nghttp2_session *session;
    struct conn *conn;
    bool is_server;
    LIST_HEAD(, http2_stream) streams;

    /* A complete head is in `stream->incoming`. `problem` is null, or why it is refused with `status`. */
    void (*on_head)(struct http2 *http2, struct http2_stream *stream, unsigned status, const char *problem);
    /* Must call http2_stream_free(). */
    void (*on_close)(struct http2 *http2, struct http2_stream *stream, uint32_t code);
};

/* Set `conn`, `is_server` and the two functions first. A server makes an exchange for each new stream. */
void http2_start(struct http2 *http2);
/* Free the streams first. */
void http2_end(struct http2 *http2);

/* Sends a head with the flow's body to follow. On a client, it gives the stream its id. */
bool http2_send_head(struct http2 *http2, struct http2_stream *stream);
void http2_send_interim(struct http2 *http2, struct http2_stream *stream, const struct http_head *head);

struct http2_stream *http2_stream_new(struct http2 *http2, struct exchange *exchange) __attribute__((returns_nonnull));
void http2_stream_free(struct http2 *http2, struct http2_stream *stream);

/* A turn is one of each. They return false when the connection is finished. */
bool http2_receive(struct http2 *http2);
bool http2_send(struct http2 *http2);
