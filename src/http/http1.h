/*
 * HTTP/1.1 on the wire (RFC 9112). No I/O.
 *
 * Whatever two programs could read differently is refused. Nothing is passed on as it came: each message is
 * written afresh, so the next hop sees only framing that was made here.
 */
#pragma once

#include "http/http.h"
#include "http/queue.h"

enum http1_state {
    HTTP1_DONE,
    HTTP1_COUNTED,
    HTTP1_UNTIL_CLOSE,
    HTTP1_CHUNK_SIZE,
    HTTP1_CHUNK_DATA,
    HTTP1_CHUNK_END,
    HTTP1_TRAILERS,
};

/* One direction of a connection. It starts zeroed. */
struct http1_reader {
    enum http1_state state; /* of the body that follows the last head */
    uint64_t left;
    size_t scanned;
    const char *problem; /* after a failure: a clause about the message, such as "it has two Host headers" */
};

/*
 * These take what they use from `in`. They return 0 when finished, -EAGAIN for more input, -E2BIG past a
 * limit and -EBADMSG. `head` starts zeroed and is the caller's to free, whatever the result.
 */
int http1_read_request(struct http1_reader *reader, struct queue *in, struct http_head *head);
int http1_read_response(struct http1_reader *reader, struct queue *in, struct slice method, struct http_head *head);
/* `in_ended` says that no more input will come. */
int http1_read_body(struct http1_reader *reader, struct queue *in, bool in_ended, struct queue *body,
                    struct http_fields *trailers);

/* With `origin`, the target is a URL at that authority, for a forward proxy. `extra` holds whole header lines. */
void http1_write_request(struct queue *out, const struct http_head *head, const char *origin, const char *extra);
void http1_write_response(struct queue *out, const struct http_head *head, bool chunked, bool last);
/* Moves `n` bytes of `body`. */
void http1_write_body(struct queue *out, struct queue *body, size_t n, bool chunked);
void http1_write_last_chunk(struct queue *out, const struct http_fields *trailers);

/* Whether a body that is sent with this head needs chunks. */
static inline bool http1_needs_chunks(const struct http_head *head)
{
    return head->has_body && !head->has_length;
}
