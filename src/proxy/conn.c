/*
 * OpenSSL never touches the socket. It reads from one large recv() and writes to a queue that goes out in one
 * send(), so a batch of records costs one system call and no write is ever partial.
 *
 * The socket stays watched for input between requests, which saves two epoll_ctl() calls for each. It is
 * unwatched only when the owner leaves input unread for a whole turn.
 */
#include "proxy/conn.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "http/bounds.h"
#include "proxy/liveness.h"

enum {
    READ_BYTES = 128 << 10,
    RECORD_OVERHEAD = 64,
    /* Only a peer that provokes TLS or HTTP/2 replies and never reads them gets this far. */
    FLOOD_BYTES = 4 * WINDOW_BYTES,
};

static void on_poll(uv_poll_t *poll, int status, int events);

static void watch(struct conn *conn, int event, bool wanted)
{
    int events = wanted ? conn->watched | event : conn->watched & ~event;
    if (events == conn->watched || conn->hung)
        return;
    conn->watched = events;
    uv_poll_start(&conn->poll, events, on_poll);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct conn *conn = CONTAINER_OF(poll, struct conn, poll);
    if (status < 0) {
        /* libuv has stopped watching. What arrived before the error can still be read. */
        conn->hung = true;
        events = UV_READABLE | UV_WRITABLE;
    }
    if (events & UV_READABLE) {
        watch(conn, UV_READABLE, !conn->readable && !conn->ended);
        conn->readable = true;
    }
    if (events & UV_WRITABLE) {
        watch(conn, UV_WRITABLE, false);
        conn->blocked = false;
    }
    task_wake(conn->owner);
}

struct conn *conn_new(int fd, struct task *owner)
{
    struct conn *conn = xcalloc(1, sizeof *conn);
    conn->fd = fd;
    conn->owner = owner;
    if (uv_poll_init(uv_default_loop(), &conn->poll, fd) < 0)
        abort(); /* only for a descriptor that is no socket, or is watched already */
    watch(conn, UV_READABLE, true);
    return conn;
}

static void block(struct conn *conn)
{
    conn->blocked = true;
    watch(conn, UV_WRITABLE, true);
}

void conn_await_connect(struct conn *conn)
{
    block(conn);
}

void conn_close(struct conn *conn)
{
    if (!conn)
        return;
    liveness_free(conn->liveness);
    SSL_free(conn->tls);
    queue_clear(&conn->in);
    queue_clear(&conn->out);
    queue_clear(&conn->wire_out);
    int fd = conn->fd;
    handle_free(conn);
    close(fd);
}

static void reset_on_close(const struct conn *conn)
{
    setsockopt(conn->fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 }, sizeof(struct linger));
}

void conn_reset(struct conn *conn)
{
    if (conn)
        reset_on_close(conn);
    conn_close(conn);
}

void conn_abandon(struct conn *conn, const char *why)
{
    /* Otherwise the kernel would keep trying, and could deliver a request that was reported as failed. */
    reset_on_close(conn);
    uv_poll_stop(&conn->poll);
    conn->lost = why;
    conn->write_failed = true;
    on_poll(&conn->poll, UV_ETIMEDOUT, 0);
}

static int bio_read(BIO *bio, char *data, size_t len, size_t *ret_len)
{
    struct conn *conn = BIO_get_data(bio);
    struct slice taken;
    BIO_clear_retry_flags(bio);
    if (conn->wire_in.len == 0 || !slice_take(&conn->wire_in, MIN(len, conn->wire_in.len), &taken)) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(data, taken.data, taken.len);
    *ret_len = taken.len;
    return 1;
}

static int bio_write(BIO *bio, const char *data, size_t len, size_t *ret_len)
{
    struct conn *conn = BIO_get_data(bio);
    queue_add(&conn->wire_out, (struct slice){ data, len });
    *ret_len = len;
    return 1;
}

static long bio_control(UNUSED BIO *bio, int command, UNUSED long number, UNUSED void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

static void fail_tls(struct conn *conn)
{
    conn->tls_problem = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    conn->ended = conn->read_failed = true;
}

/* Also drives the handshake. OpenSSL keeps a partial record, so all of `wire` is used up. */
static void decrypt(struct conn *conn, struct slice wire)
{
    conn->wire_in = wire;
    bool more;
    do {
        size_t room = conn->wire_in.len + (SSL_has_pending(conn->tls) ? SSL3_RT_MAX_PLAIN_LENGTH : 1), len = 0, n;
        char *plain = queue_reserve(&conn->in, room);
        do {
            more = SSL_read_ex(conn->tls, plain + len, room - len, &n);
            len += more ? n : 0;
        } while (more && len < room && conn->wire_in.len > 0);
        queue_commit(&conn->in, len);
    } while (more && (conn->wire_in.len > 0 || SSL_has_pending(conn->tls)));
    conn->wire_in = (struct slice){ 0 };

    int outcome = more ? SSL_ERROR_WANT_READ : SSL_get_error(conn->tls, 0);
    if (outcome == SSL_ERROR_ZERO_RETURN)
        conn->ended = true;
    else if (outcome != SSL_ERROR_WANT_READ)
        fail_tls(conn);
}

void conn_start_tls(struct conn *conn, SSL *tls)
{
    static BIO_METHOD *method;
    if (!method) {
        method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "conn");
        BIO_meth_set_read_ex(method, bio_read);
        BIO_meth_set_write_ex(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }
    BIO *bio = BIO_new(method);
    BIO_set_data(bio, conn);
    SSL_set_bio(tls, bio, bio);
    conn->tls = tls;

    struct queue early = { 0 };
    queue_move(&early, &conn->in, conn->in.len);
    decrypt(conn, queue_slice(&early));
    queue_clear(&early);
}

static size_t after_read(struct conn *conn, ssize_t n)
{
    if (n == 0 || (n < 0 && (errno != EAGAIN || conn->hung))) {
        conn->ended = true;
        conn->read_failed = n < 0;
    }
    conn->readable = conn->hung;
    if (conn->hung)
        task_wake(conn->owner);
    watch(conn, UV_READABLE, !conn->ended);
    return n > 0 ? (size_t)n : 0;
}

static size_t after_write(struct conn *conn, ssize_t n, size_t wanted)
{
    if ((n < 0 && errno != EAGAIN) || (conn->hung && n != (ssize_t)wanted))
        conn->write_failed = true;
    else if (n != (ssize_t)wanted)
        block(conn);
    return n > 0 ? (size_t)n : 0;
}

static bool wants_input(const struct conn *conn)
{
    return conn->in.len <= LIMIT_HEAD_BYTES && conn->wire_out.len <= FLOOD_BYTES;
}

void conn_fill(struct conn *conn)
{
    static char wire[READ_BYTES];
    if (!conn->readable || conn->ended)
        return;
    conn->fill_put_off = !wants_input(conn);
    if (conn->fill_put_off)
        return;
    struct slice bytes = { wire, after_read(conn, recv(conn->fd, wire, sizeof wire, 0)) };
    if (conn->tls && bytes.len > 0)
        decrypt(conn, bytes);
    else
        queue_add(&conn->in, bytes);
}

static void encrypt_out(struct conn *conn)
{
    struct slice plain = queue_slice(&conn->out);
    size_t n, records = plain.len / SSL3_RT_MAX_PLAIN_LENGTH + 1;
    queue_reserve(&conn->wire_out, plain.len + records * RECORD_OVERHEAD);
    if (!SSL_write_ex(conn->tls, plain.data, plain.len, &n)) {
        if (!conn->ended && SSL_get_error(conn->tls, 0) == SSL_ERROR_WANT_READ)
            return; /* the peer renegotiates, and its next message wakes the owner */
        fail_tls(conn);
        conn->write_failed = true;
    }
    queue_clear(&conn->out);
}

void conn_flush(struct conn *conn)
{
    if (!conn->tls)
        queue_move(&conn->wire_out, &conn->out, conn->out.len);
    else if (conn->out.len > 0)
        encrypt_out(conn);

    struct slice wire = queue_slice(&conn->wire_out);
    if (wire.len > 0 && !conn->blocked && !conn->write_failed) {
        bool was_full = !conn_has_room(conn);
        ssize_t n = send(conn->fd, wire.data, wire.len, MSG_NOSIGNAL);
        queue_drop(&conn->wire_out, after_write(conn, n, wire.len));
        if (was_full && !conn->blocked)
            task_wake(conn->owner);
    }
    if (conn->write_failed)
        queue_clear(&conn->wire_out);
    if (conn->fill_put_off && wants_input(conn)) {
        conn->fill_put_off = false;
        task_wake(conn->owner);
    }
    if (conn->closing && !conn->shut && conn_unsent(conn) == 0) {
        shutdown(conn->fd, SHUT_WR);
        conn->shut = true;
    }
}

void conn_shutdown(struct conn *conn)
{
    if (conn->tls && !conn->closing) {
        if (conn->out.len > 0)
            encrypt_out(conn);
        if (!conn->read_failed && SSL_shutdown(conn->tls) < 0)
            ERR_clear_error();
    }
    conn->closing = true;
    conn_flush(conn);
}

bool conn_has_room(const struct conn *conn)
{
    return conn_unsent(conn) < WINDOW_BYTES / 4;
}

size_t conn_splice_in(struct conn *conn, int pipe, size_t most)
{
    return after_read(conn, splice(conn->fd, NULL, pipe, NULL, most, SPLICE_F_NONBLOCK));
}

size_t conn_splice_out(struct conn *conn, int pipe, size_t most)
{
    return after_write(conn, splice(pipe, NULL, conn->fd, NULL, most, SPLICE_F_NONBLOCK), most);
}
