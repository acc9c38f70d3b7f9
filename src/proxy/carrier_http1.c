#include "base/alloc.h"
#include "http/http1.h"
#include "proxy/carrier.h"
#include "proxy/reading.h"

struct http1_carrier {
    struct carrier base;
    const struct upstream *forwarder;
    bool reused;
    bool spent;

    struct exchange *exchange;
    struct http1_reader reader;
    bool head_sent;
    bool request_sent;
    bool heard; /* some of the response has come */
    uint64_t body_sent;
};

static struct http1_carrier *self(const struct carrier *carrier)
{
    return CONTAINER_OF(carrier, struct http1_carrier, base);
}

static struct exchange *release(struct http1_carrier *carrier)
{
    carrier->base.active = 0;
    return take_ptr(&carrier->exchange);
}

static void cancel(struct exchange *exchange)
{
    struct http1_carrier *carrier = exchange->holder;
    release(carrier);
    carrier->spent = true;
    task_wake(carrier->base.conn->owner);
}

static bool has_room(const struct carrier *carrier)
{
    return !carrier->active && !self(carrier)->spent;
}

static void add(struct carrier *base, struct exchange *exchange)
{
    struct http1_carrier *carrier = self(base);
    *carrier = (struct http1_carrier){ *base, carrier->forwarder, carrier->reused, .exchange = exchange };
    base->active = 1;
    exchange_attach(exchange, base->conn->owner, carrier, cancel);
}

static void lose(struct http1_carrier *carrier, const char *reason)
{
    /* An idle connection may close just as it is used again (RFC 9112 section 9.3.1). */
    bool stale = carrier->reused && !carrier->heard;
    struct exchange *exchange = release(carrier);
    carrier->spent = true;
    exchange_lose(exchange, stale && (!carrier->head_sent || http_is_idempotent(exchange->request.head.method)),
                  reason);
}

static bool is_switched(const struct exchange *exchange)
{
    return exchange->received->started && exchange->received->head.status == HTTP_SWITCHING;
}

/* A forward proxy connects to what the URL names. That must be the target that was judged, whatever Host says. */
static void send_head(struct http1_carrier *carrier)
{
    const struct target *target = &carrier->exchange->target;
    const struct upstream *forwarder = carrier->forwarder;
    AUTO_FREE char *origin =
        forwarder ? host_with_port(target->host.name, target->port == PORT_HTTP ? 0 : target->port) : NULL;
    http1_write_request(&carrier->base.conn->out, &carrier->exchange->request.head, origin,
                        forwarder ? forwarder->authorization : "");
}

static void send_request(struct http1_carrier *carrier)
{
    struct exchange *exchange = carrier->exchange;
    struct flow *request = &exchange->request;
    struct conn *conn = carrier->base.conn;
    bool chunked = http1_needs_chunks(&request->head);
    if (!carrier->head_sent)
        send_head(carrier);
    carrier->head_sent = true;

    if (request->body.len > 0 && conn_has_room(conn)) {
        size_t n = MIN(request->body.len, WINDOW_BYTES);
        carrier->body_sent += n;
        if (!chunked && !is_switched(exchange) && carrier->body_sent > request->head.length) {
            lose(carrier, "the request's body is longer than its Content-Length");
            return;
        }
        http1_write_body(&conn->out, &request->body, n, chunked);
        exchange->body_taken = true;
        task_wake(exchange->client);
    }
    if (!carrier->request_sent && flow_is_drained(request)) {
        if (chunked)
            http1_write_last_chunk(&conn->out, &request->trailers);
        carrier->request_sent = true;
    }
    /* The origin sees the client's half-close, and decides as it would have without us. */
    if (carrier->request_sent && exchange->client_ended) {
        conn_shutdown(conn);
        carrier->spent = true;
    }
}

static int receive_head(struct http1_carrier *carrier)
{
    struct exchange *exchange = carrier->exchange;
    struct http_head *head = &exchange->received->head;
    while (!exchange->received->started) {
        int r = http1_read_response(&carrier->reader, &carrier->base.conn->in, exchange->request.head.method, head);
        if (r < 0)
            return r;
        if (head->status != HTTP_SWITCHING) {
            head->upgrade = (struct slice){ 0 };
        } else if (exchange->request.head.upgrade.len > 0) {
            carrier->reader.state = HTTP1_UNTIL_CLOSE;
            head->has_length = false;
            head->last = true;
        } else {
            carrier->reader.problem = "it switches protocols unasked";
            return -EBADMSG;
        }
        carrier->spent |= head->last;
        exchange_take_head(exchange);
    }
    return 0;
}

static void receive_response(struct http1_carrier *carrier)
{
    struct exchange *exchange = carrier->exchange;
    struct flow *response = exchange->received;
    struct conn *conn = carrier->base.conn;
    if (response->ended || !flow_has_room(response) || (conn->in.len == 0 && !conn->ended))
        return;
    carrier->heard |= conn->in.len > 0;

    int r = receive_head(carrier);
    if (r == 0) {
        r = http1_read_body(&carrier->reader, &conn->in, conn->ended && !conn->read_failed, &response->body,
                            &response->trailers);
        response->ended = r == 0;
        exchange_wake_client(exchange);
    }
    if (r == -EAGAIN && conn->ended) {
        lose(carrier, conn->lost ?: "it closed the connection before its response was complete");
    } else if (r < 0 && r != -EAGAIN && !response->started) {
        struct refusal failure;
        reading_reject_response(&exchange->target, conn->tls, carrier->reader.problem, &failure);
        exchange_refuse(exchange, &failure);
    } else if (r < 0 && r != -EAGAIN) {
        AUTO_FREE char *reason = xasprintf("its response is not valid: %s", carrier->reader.problem);
        lose(carrier, reason);
    }
}

/* An origin may answer early and go on reading, so a response alone does not end the exchange. */
static void finish_if_done(struct http1_carrier *carrier)
{
    const struct flow *response = carrier->exchange->received;
    struct conn *conn = carrier->base.conn;
    bool sent = carrier->request_sent && conn_unsent(conn) == 0;
    bool unwanted = conn->write_failed || response->head.status >= HTTP_REDIRECTION ||
                    (conn->ended && !is_switched(carrier->exchange));
    if (!response->ended || !(sent || unwanted))
        return;
    carrier->spent |= !sent || conn->write_failed;
    carrier->reused = true;
    exchange_detach(release(carrier));
}

static bool run(struct carrier *base)
{
    struct http1_carrier *carrier = self(base);
    struct conn *conn = base->conn;
    conn_fill(conn);
    if (carrier->exchange && !carrier->head_sent && (conn->ended || conn->in.len > 0) && carrier->reused)
        lose(carrier, "it closed the connection");
    if (carrier->exchange)
        send_request(carrier);
    if (carrier->exchange)
        receive_response(carrier);
    conn_flush(conn);
    if (carrier->exchange)
        finish_if_done(carrier);
    return carrier->exchange || !(carrier->spent || conn->ended || conn->in.len > 0);
}

static void hand_back(struct carrier *base)
{
    struct http1_carrier *carrier = self(base);
    if (!carrier->exchange || carrier->heard || !carrier_may_hand_back(carrier->exchange))
        return;
    carrier->spent = true;
    exchange_lose(release(carrier), true, "it does not acknowledge the request");
}

static void free_carrier(struct carrier *base, const struct refusal *refusal)
{
    struct http1_carrier *carrier = self(base);
    if (carrier->exchange && refusal)
        exchange_refuse(carrier->exchange, refusal);
    else if (carrier->exchange)
        lose(carrier, "it closed the connection");
    free(carrier);
}

struct carrier *carrier_http1(struct conn *conn, const struct upstream *forwarder)
{
    static const struct carrier_ops ops = { has_room, add, run, hand_back, free_carrier };
    struct http1_carrier *carrier = xmalloc(sizeof *carrier);
    *carrier = (struct http1_carrier){ { &ops, conn }, forwarder };
    return &carrier->base;
}
