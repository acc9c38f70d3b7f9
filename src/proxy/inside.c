/*
 * A client may send its next request on the same connection, and mean another host. So the response to a whole URL
 * says that the connection closes. When nothing listens, the client's connection is reset and it gets no 502, which
 * a script that waits for a server would take for success.
 */
#include "proxy/inside.h"

#include "base/alloc.h"
#include "http/http1.h"
#include "proxy/events.h"
#include "proxy/resolver.h"

struct inside {
    struct front base;
    json_int_t id;
    struct queue early; /* the request's head, until there is a server */
    struct conn *server;
    enum {
        AWAITING_HEAD,
        PASSING_BODY,
        PASSING_BYTES,
    } state;
    bool is_head_request;
    bool http10;
    bool chunked;
    struct http1_reader reader;
    LIST_ENTRY(inside) entry;
};

static LIST_HEAD(, inside) all;

bool inside_is_meant(const struct host *host)
{
    struct own_addresses unused;
    return resolver_is_own(host, &unused);
}

static void pass_bytes(struct conn *from, struct conn *to)
{
    if (conn_has_room(to))
        queue_move(&to->out, &from->in, from->in.len);
    if (from->ended && !from->read_failed && from->in.len == 0)
        conn_shutdown(to);
}

/* These return as http1_read_response() does. */
static int pass_head(struct inside *inside, struct queue *out)
{
    struct http_head head = { 0 };
    struct slice method = slice_of(inside->is_head_request ? "HEAD" : "GET");
    int r = http1_read_response(&inside->reader, &inside->server->in, method, &head);
    if (r == 0 && head.status >= HTTP_OK) {
        head.upgrade = (struct slice){ 0 };
        inside->chunked = http1_needs_chunks(&head) && !inside->http10;
        inside->state = PASSING_BODY;
    } else if (r == 0 && head.status == HTTP_SWITCHING) {
        inside->state = PASSING_BYTES;
    }
    if (r == 0)
        http1_write_response(out, &head, inside->chunked, inside->state == PASSING_BODY);
    http_head_free(&head);
    return r;
}

static int pass_body(struct inside *inside, struct queue *out)
{
    struct conn *server = inside->server;
    struct queue body = { 0 };
    struct http_fields trailers = { 0 };
    int r = http1_read_body(&inside->reader, &server->in, server->ended, &body, &trailers);
    http1_write_body(out, &body, body.len, inside->chunked);
    if (r == 0 && inside->chunked)
        http1_write_last_chunk(out, &trailers);
    http_fields_free(&trailers);
    return r;
}

static enum front_result pass_response(struct inside *inside, struct conn *client)
{
    int r = 0;
    while (r == 0 && inside->state == AWAITING_HEAD)
        r = pass_head(inside, &client->out);
    if (inside->state == PASSING_BYTES) {
        pass_bytes(inside->server, client);
        return inside->server->read_failed && conn_unsent(client) == 0 ? FRONT_BROKEN : FRONT_OPEN;
    }
    if (inside->state == PASSING_BODY)
        r = pass_body(inside, &client->out);
    if (r == 0)
        return FRONT_DONE;
    return r == -EAGAIN && !inside->server->ended ? FRONT_OPEN : FRONT_BROKEN;
}

static enum front_result run(struct front *base)
{
    struct inside *inside = CONTAINER_OF(base, struct inside, base);
    struct conn *client = base->client->conn, *server = inside->server;
    conn_fill(client);
    if (client->owner->timed_out)
        return FRONT_BROKEN;
    if (!server)
        return FRONT_OPEN;

    conn_fill(server);
    pass_bytes(client, server);
    conn_flush(server);
    enum front_result result = conn_has_room(client) ? pass_response(inside, client) : FRONT_OPEN;
    conn_flush(client);
    if (client->read_failed || client->write_failed)
        return FRONT_BROKEN;
    if (client->shut && (server->shut || server->write_failed))
        return FRONT_DONE;
    if (client->ended || server->ended)
        task_set_timeout(client->owner, TIMEOUT_HALF_CLOSED_MS);
    return result;
}

static void free_front(struct front *base)
{
    struct inside *inside = CONTAINER_OF(base, struct inside, base);
    conn_close(inside->server);
    queue_clear(&inside->early);
    LIST_REMOVE(inside, entry);
    free(inside);
}

struct front *inside_front(struct client *client, const struct target *target, const struct http_head *request)
{
    static json_int_t last_id;
    struct inside *inside = xmalloc(sizeof *inside);
    *inside = (struct inside){
        .base = { .run = run, .free = free_front, .client = client },
        .id = ++last_id,
        .is_head_request = slice_is(request->method, "HEAD"),
        .http10 = request->http10,
    };
    LIST_INSERT_HEAD(&all, inside, entry);
    if (slice_is(request->method, "CONNECT")) {
        queue_add_str(&client->conn->out, "HTTP/1.1 200 Connection established\r\n\r\n");
        inside->state = PASSING_BYTES;
    } else {
        http1_write_request(&inside->early, request, NULL, request->upgrade.len > 0 ? "" : "Connection: close\r\n");
    }

    struct own_addresses own;
    resolver_is_own(&target->host, &own);
    events_send(json_pack("{s:s, s:I, s:i, s:s*, s:s*}", "event", "inside", "id", inside->id, "port", target->port,
                          "v4", own.v4, "v6", own.v6));
    task_set_timeout(client->conn->owner, TIMEOUT_DIAL_MS);
    return &inside->base;
}

void inside_take_stream(json_int_t id, struct message_fds *fds)
{
    struct inside *inside = LIST_FIRST(&all);
    while (inside && inside->id != id)
        inside = LIST_NEXT(inside, entry);
    if (!inside || inside->server)
        return;
    struct task *task = inside->base.client->conn->owner;
    if (fds->count != 1) {
        task_set_timeout(task, 0);
        return;
    }
    inside->server = conn_new(take_fd(&fds->fd[0]), task);
    queue_move(&inside->server->out, &inside->early, inside->early.len);
    task_clear_timeout(task);
    task_wake(task);
}
