#include "base/alloc.h"
#include "http/http1.h"
#include "proxy/front.h"
#include "proxy/inside.h"
#include "proxy/reading.h"
#include "proxy/resolver.h"

struct http1_front {
    struct front base;
    struct exchange *exchange;
    struct http1_reader reader;
    bool head_sent;
    bool chunked;
    bool response_sent;
    bool last;
    struct front *inside; /* once set, it has the connection */
};

static struct conn *conn_of(const struct http1_front *front)
{
    return front->base.client->conn;
}

static void refuse_malformed(struct http1_front *front, int code, const char *problem)
{
    struct refusal refusal;
    if (code == -E2BIG)
        refusal_set(&refusal, HTTP_HEAD_TOO_LARGE, "limit", "%s", problem);
    else
        refusal_set(&refusal, HTTP_BAD_REQUEST, "malformed", "%s", problem);
    /* A tunnel would leave it to the origin. */
    if (conn_of(front)->tls)
        reading_advise_bypass(&front->base.client->target, &refusal);
    front->base.client->owes_entry = false;
    front->last = true;
    front->reader.problem = problem;
    exchange_refuse(front->exchange, client_standing_refusal(front->base.client) ?: &refusal);
}

static bool parse_target(struct slice authority, uint16_t default_port, struct target *ret)
{
    struct target target = { 0 };
    if (!host_parse_authority(authority, &target.host, &target.port) || !resolver_restore(&target.host))
        return false;
    target.port = target.port ?: default_port;
    if (target.port != 0)
        *ret = target;
    return target.port != 0;
}

static void turn_inside(struct http1_front *front)
{
    front->inside = inside_front(front->base.client, &front->exchange->target, &front->exchange->request.head);
    exchange_free(take_ptr(&front->exchange));
}

/*
 * On the web's ports CONNECT always succeeds, and a refusal follows as on a direct connection: clients do not
 * show the body of a failed CONNECT, which names the rule.
 */
static enum front_result open_tunnel(struct http1_front *front)
{
    struct exchange *exchange = front->exchange;
    struct target *target = &exchange->target;
    struct refusal refusal;
    struct verdict verdict;
    if (exchange->request.head.has_body || !parse_target(exchange->request.head.authority, 0, target)) {
        refuse_malformed(front, -EBADMSG, "CONNECT takes HOST:PORT and no body");
    } else if (inside_is_meant(&target->host)) {
        turn_inside(front);
    } else if (!port_is_web(target->port) && !enforcer_connection(target, &verdict, &refusal)) {
        front->last = true;
        exchange->request.head.method = slice_of("");
        exchange_refuse(exchange, &refusal);
    } else {
        front->base.client->target = *target;
        queue_add_str(&conn_of(front)->out, "HTTP/1.1 200 Connection established\r\n\r\n");
        return FRONT_TUNNEL;
    }
    return FRONT_OPEN;
}

/* Some servers still take the names of drafts, such as "h2c-14". */
static bool names_http2(struct slice name)
{
    struct slice start;
    return slice_take(&name, strlen("h2"), &start) && slice_is_nocase(start, "h2");
}

/* An upgrade to HTTP/2 or TLS would hide the requests that follow. Ignoring one is always allowed. */
static bool may_upgrade(const struct http_head *head)
{
    struct slice offers = head->upgrade, offer, name;
    while (slice_take_field(&offers, ',', &offer)) {
        offer = slice_trim(offer);
        if (!slice_take_field(&offer, '/', &name) || names_http2(name) || slice_is_nocase(name, "HTTP") ||
            slice_is_nocase(name, "TLS"))
            return false;
    }
    return head->upgrade.len > 0 && !head->has_body && !head->http10;
}

static enum front_result start_exchange(struct http1_front *front)
{
    struct client *client = front->base.client;
    struct exchange *exchange = front->exchange;
    struct http_head *head = &exchange->request.head;
    bool secure = client->conn->tls;
    if (client->is_explicit) {
        if (slice_is(head->method, "CONNECT"))
            return open_tunnel(front);
        secure = slice_is_nocase(head->scheme, "https");
        if ((!secure && !slice_is_nocase(head->scheme, "http")) ||
            !parse_target(head->authority, secure ? PORT_HTTPS : PORT_HTTP, &exchange->target)) {
            refuse_malformed(front, -EBADMSG, "the proxy's port takes CONNECT, or a whole http or https URL");
            return FRONT_OPEN;
        }
        /* From here on it is judged like the same request on a direct connection. */
        if (head->site.len > 0)
            head->authority = head->site;
        if (inside_is_meant(&exchange->target.host)) {
            if (secure)
                refuse_malformed(front, -EBADMSG, "HTTPS to the sandbox itself takes CONNECT, or the host in NO_PROXY");
            else
                turn_inside(front);
            return FRONT_OPEN;
        }
    }
    bool upgrades = may_upgrade(head);
    if (!upgrades)
        head->upgrade = (struct slice){ 0 };
    exchange->transport = !secure ? TRANSPORT_PLAIN : upgrades ? TRANSPORT_TLS_HTTP1 : TRANSPORT_TLS;
    exchange->request.ended = !head->has_body && !upgrades;
    front->last = head->last || client->refusal.status;
    client_start_exchange(client, exchange, client_standing_refusal(client));
    return FRONT_OPEN;
}

static enum front_result receive_head(struct http1_front *front)
{
    struct conn *conn = conn_of(front);
    struct task *task = conn->owner;
    if (!front->exchange) {
        if (conn->in.len == 0)
            return conn->ended || task->timed_out ? FRONT_DONE : FRONT_OPEN;
        *front = (struct http1_front){ front->base, exchange_new(task) };
        front->exchange->target = front->base.client->target;
        front->exchange->request.head.is_for_proxy = front->base.client->is_explicit;
        task_clear_timeout(task);
    }

    int r = http1_read_request(&front->reader, &conn->in, &front->exchange->request.head);
    if (r == -EAGAIN && conn->in.len == 0) {
        exchange_free(take_ptr(&front->exchange)); /* it was only an empty line */
        return conn->ended ? FRONT_DONE : FRONT_OPEN;
    }
    if (r == -EAGAIN) {
        enum protocol protocol = sniff_protocol(queue_slice(&conn->in), 0);
        if (protocol != PROTOCOL_HTTP1 && protocol != PROTOCOL_UNDECIDED) {
            front->reader.problem = "it is not HTTP, and only HTTP can be inspected";
        } else if (conn->ended || task->timed_out) {
            front->reader.problem = "its headers did not end within the time limit";
        } else {
            if (!task_has_timeout(task))
                task_set_timeout(task, TIMEOUT_OPENING_MS);
            return FRONT_OPEN;
        }
    }
    task_clear_timeout(task);
    if (r == 0)
        return start_exchange(front);
    refuse_malformed(front, r, front->reader.problem);
    return FRONT_OPEN;
}

static void receive_body(struct http1_front *front)
{
    struct exchange *exchange = front->exchange;
    struct flow *request = &exchange->request;
    struct conn *conn = conn_of(front);
    if (request->head.upgrade.len > 0 && !request->ended) {
        /* Until the origin agrees to switch, what follows the head is not ours to pass on. */
        if (!exchange_has_response(exchange))
            return;
        if (exchange->response.head.status == HTTP_SWITCHING)
            front->reader.state = HTTP1_UNTIL_CLOSE;
    }
    if (request->started && !request->ended && !front->reader.problem && flow_has_room(request)) {
        size_t before = request->body.len;
        int r = http1_read_body(&front->reader, &conn->in, conn->ended, &request->body, &request->trailers);
        request->ended = r == 0;
        if (r < 0 && r != -EAGAIN)
            refuse_malformed(front, r, front->reader.problem);
        if (request->ended || request->body.len > before)
            exchange_wake_carrier(exchange);
    }
    if (request->ended && conn->ended && conn->in.len == 0 && !exchange->client_ended) {
        exchange->client_ended = true;
        exchange_wake_carrier(exchange);
    }
}

static void send_head(struct http1_front *front)
{
    const struct flow *request = &front->exchange->request;
    struct http_head *head = &front->exchange->response.head;
    bool switching = head->status == HTTP_SWITCHING;
    if (!head->has_body && http_response_has_body(request->head.method, head->status))
        head->has_length = true;
    front->chunked = http1_needs_chunks(head) && !request->head.http10;
    front->last |= switching || !request->ended;
    http1_write_response(&conn_of(front)->out, head, front->chunked, front->last && !switching);
    front->head_sent = true;
}

static void send_response(struct http1_front *front)
{
    struct exchange *exchange = front->exchange;
    struct flow *response = &exchange->response;
    struct conn *conn = conn_of(front);
    if (!conn_has_room(conn) || front->response_sent)
        return;
    for (size_t i = 0; i < exchange->interim_count && !exchange->request.head.http10; i++)
        http1_write_response(&conn->out, &exchange->interim[i], false, false);
    exchange_clear_interim(exchange);
    if (!exchange_has_response(exchange))
        return;

    if (!front->head_sent)
        send_head(front);
    if (response->body.len > 0) {
        http1_write_body(&conn->out, &response->body, MIN(response->body.len, WINDOW_BYTES), front->chunked);
        exchange_wake_carrier(exchange);
    }
    front->response_sent = flow_is_drained(response) && !exchange->broken;
    if (front->response_sent && front->chunked)
        http1_write_last_chunk(&conn->out, &response->trailers);
    else if (front->response_sent && response->head.status == HTTP_SWITCHING)
        conn_shutdown(conn);
}

/* Takes exchanges one after another, for as long as each can be finished at once. */
static enum front_result serve(struct http1_front *front)
{
    struct conn *conn = conn_of(front);
    for (;;) {
        if (!front->exchange && !conn_has_room(conn))
            return FRONT_OPEN;
        if (!front->exchange || (!front->exchange->request.started && !front->reader.problem)) {
            enum front_result result = receive_head(front);
            if (result != FRONT_OPEN || !front->exchange)
                return result;
        }
        receive_body(front);
        send_response(front);
        if (!front->response_sent || front->exchange->cancel)
            return FRONT_OPEN;
        exchange_free(take_ptr(&front->exchange));
        if (front->last)
            return FRONT_DONE;
    }
}

static enum front_result run(struct front *base)
{
    struct http1_front *front = CONTAINER_OF(base, struct http1_front, base);
    struct conn *conn = conn_of(front);
    if (front->inside)
        return front->inside->run(front->inside);
    conn_fill(conn);
    enum front_result result = serve(front);
    conn_flush(conn);

    const struct exchange *exchange = front->exchange;
    if (conn->write_failed || conn->read_failed)
        return FRONT_BROKEN;
    if (exchange && exchange->broken && exchange->response.body.len == 0 && conn_unsent(conn) == 0)
        return FRONT_BROKEN;
    if (exchange && conn->ended) {
        if (conn->owner->timed_out)
            return FRONT_BROKEN;
        task_set_timeout(conn->owner, TIMEOUT_HALF_CLOSED_MS);
    }
    return result;
}

static void free_front(struct front *base)
{
    struct http1_front *front = CONTAINER_OF(base, struct http1_front, base);
    if (front->inside)
        front->inside->free(front->inside);
    exchange_free(front->exchange);
    free(front);
}

struct front *front_http1(struct client *client)
{
    struct http1_front *front = xmalloc(sizeof *front);
    *front = (struct http1_front){ { run, free_front, client } };
    return &front->base;
}
