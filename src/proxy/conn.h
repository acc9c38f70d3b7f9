/*
 * A stream socket, with or without TLS. Its owner's task calls conn_fill(), takes from `in`, adds to `out`
 * and calls conn_flush(); it is woken when either can do more. A turn costs one recv() and one send().
 */
#pragma once

#include <openssl/ssl.h>

#include "http/queue.h"
#include "proxy/task.h"

struct conn {
    uv_poll_t poll; /* first, for handle_free() */
    int fd;
    struct task *owner;
    SSL *tls;
    struct liveness *liveness; /* null unless it leaves the host */
    const char *lost;          /* why conn_abandon() was called */

    struct queue in;
    struct queue out;
    bool readable;     /* bytes, or the end, wait in the kernel */
    bool ended;        /* nothing more will be added to `in` */
    bool read_failed;  /* it ended by a reset or a TLS error */
    bool write_failed; /* what is added to `out` is dropped */
    bool blocked;      /* the kernel takes no more for now, or connect() is under way */
    bool shut;         /* conn_shutdown() has taken effect */

    struct queue wire_out;
    struct slice wire_in;
    const char *tls_problem;
    int watched;
    bool fill_put_off;
    bool closing;
    bool hung;
};

/* Takes over `fd`, which is non-blocking. */
struct conn *conn_new(int fd, struct task *owner) __attribute__((returns_nonnull));
/* For a socket whose connect() is under way: `blocked` stays set until that ends. */
void conn_await_connect(struct conn *conn);
/* Takes over `tls`. What is in `in` is taken as the start of the handshake. */
void conn_start_tls(struct conn *conn, SSL *tls);

/* These accept null. A reset tells the peer that what it has received is incomplete. */
void conn_close(struct conn *conn);
void conn_reset(struct conn *conn);

/* Gives up the peer. The owner can read what has arrived, and then sees a reset. `why` is static text. */
void conn_abandon(struct conn *conn, const char *why);

/* Does nothing while `in` holds more than the largest head. */
void conn_fill(struct conn *conn);
void conn_flush(struct conn *conn);
/* Ends our direction after what is queued. */
void conn_shutdown(struct conn *conn);

static inline size_t conn_unsent(const struct conn *conn)
{
    return conn->out.len + conn->wire_out.len;
}

/* Whether to add more to `out`. */
bool conn_has_room(const struct conn *conn);

/* Move bytes between a socket without TLS and a pipe, in the kernel. They return how many. */
size_t conn_splice_in(struct conn *conn, int pipe, size_t most);
size_t conn_splice_out(struct conn *conn, int pipe, size_t most);
