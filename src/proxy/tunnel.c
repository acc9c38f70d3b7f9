/*
 * A server picks its site by the name in the ClientHello, so each hello must pass before it is sent on. There
 * can be two: a server may ask for another with a HelloRetryRequest (RFC 8446 section 4.1.4). What the client
 * sends after the first is therefore held until the server's answer shows whether a second is due. A hello
 * may also follow a few lines of another protocol, as with STARTTLS.
 *
 * A tunnel must not carry HTTP that should have been read. So it ends if its first line turns out to be a request
 * after all, a hello to offer HTTP, or the origin's first bytes to be a response. On the web's ports, no more than
 * the client's SSH identification is sent on until the origin has answered with its own.
 */
#include "proxy/tunnel.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "proxy/reading.h"

enum {
    PIPE_BYTES = 1 << 20,
    WATCHED_READS = 8,
};

enum watch {
    WATCH_SSH,
    WATCH_OPENING,
    WATCH_HELLO,
    WATCH_ANSWER,
    WATCH_SECOND_HELLO,
    WATCH_NOTHING
};

/* A pipe is held only while bytes are in it. */
struct direction {
    int pipe[2];
    size_t held;
};

struct tunnel {
    struct front base;
    struct conn *origin;
    struct route route;
    struct direction up, down;
    enum watch watch;
    unsigned reads;
    bool has_hello;
    struct hello hello;
    struct first_line line;
    bool origin_spoke;
    bool carries_http; /* in the clear, which only a bypass allows */
    enum tunnel_kind kind;
    enum reading excused; /* it stays a tunnel for as long as the rules ask for no more than this */
};

static int spare_pipe[2] = { -1, -1 };

static bool acquire_pipe(struct direction *direction)
{
    if (spare_pipe[0] < 0) {
        if (pipe2(spare_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
            return false;
        fcntl(spare_pipe[0], F_SETPIPE_SZ, PIPE_BYTES);
    }
    for (size_t i = 0; i < 2; i++)
        direction->pipe[i] = take_fd(&spare_pipe[i]);
    return true;
}

static void release_pipe(struct direction *direction)
{
    bool keep = direction->held == 0 && spare_pipe[0] < 0;
    for (size_t i = 0; i < 2; i++) {
        if (keep)
            spare_pipe[i] = take_fd(&direction->pipe[i]);
        close_fd(&direction->pipe[i]);
    }
}

static void pump(struct direction *direction, struct conn *from, struct conn *to)
{
    queue_move(&to->out, &from->in, from->in.len);
    conn_flush(to);
    if (direction->held > 0 && !to->blocked)
        direction->held -= conn_splice_out(to, direction->pipe[0], direction->held);
    if (direction->held == 0 && conn_unsent(to) == 0 && from->readable && !from->ended && !to->write_failed) {
        if (direction->pipe[0] >= 0 || acquire_pipe(direction))
            direction->held = conn_splice_in(from, direction->pipe[1], PIPE_BYTES);
        else
            from->ended = from->read_failed = true;
        if (direction->held > 0)
            direction->held -= conn_splice_out(to, direction->pipe[0], direction->held);
    }
    if (direction->held == 0)
        release_pipe(direction);
    if (direction->held == 0 && from->ended && !from->read_failed)
        conn_shutdown(to);
}

static enum reading reading_now(const struct tunnel *tunnel)
{
    const struct target *target = &tunnel->base.client->target;
    struct verdict verdict;
    struct refusal unused;
    return enforcer_connection(target, &verdict, &unused) ? reading_for_hello(target, &verdict, &tunnel->hello)
                                                          : READING_ALWAYS;
}

static bool is_bypassed(const struct target *target)
{
    struct verdict verdict;
    struct refusal unused;
    return enforcer_connection(target, &verdict, &unused) && reading_is_bypassed(target, &verdict);
}

static bool refuse_late_http(struct client *client)
{
    return reading_refuse(&client->target, &client->refusal,
                          "it turned to HTTP after it had passed for another protocol");
}

static bool admit_http(struct tunnel *tunnel)
{
    struct client *client = tunnel->base.client;
    tunnel->carries_http = true;
    tunnel->line.is_over = true;
    return is_bypassed(&client->target) || refuse_late_http(client);
}

/* Judges what the client opened with, once it has sent something. */
static bool opening_allowed(const struct tunnel *tunnel, struct refusal *refusal)
{
    return enforcer_tunnel(&tunnel->base.client->target, tunnel->reads == 0 ? &tunnel->hello : NULL, refusal);
}

/* These steps return whether they made progress. A refusal is left in the client. */
static bool pass_hello(struct tunnel *tunnel, enum watch next)
{
    struct client *client = tunnel->base.client;
    struct host earlier_name = tunnel->hello.name;
    int r = sniff_client_hello(queue_slice(&client->conn->in), &tunnel->hello);
    if (r < 0)
        return r != -EAGAIN && enforcer_bad_hello(r, &client->refusal);
    if (!enforcer_hello(&client->target, &tunnel->hello, &client->refusal) ||
        !opening_allowed(tunnel, &client->refusal))
        return false;
    /* A bare address may be given any allowed name, but only one of them asked for a certificate. */
    if (tunnel->kind == TUNNEL_CLIENT_CERTIFICATE && tunnel->has_hello &&
        !host_equal(&earlier_name, &tunnel->hello.name))
        return reading_refuse(&client->target, &client->refusal, "its second TLS hello names another site");
    tunnel->has_hello = true;
    /* TLS in the middle of another protocol could never be read. */
    if (tunnel->reads > 0 && !tunnel->hello.offers_http)
        tunnel->excused = reading_now(tunnel);
    if (reading_now(tunnel) > tunnel->excused)
        return refuse_late_http(client);
    queue_move(&tunnel->origin->out, &client->conn->in, tunnel->hello.wire_len);
    tunnel->watch = next;
    return true;
}

static bool watch_opening(struct tunnel *tunnel)
{
    struct client *client = tunnel->base.client;
    struct slice bytes = queue_slice(&client->conn->in);
    if (bytes.len == 0)
        return false;
    if (tunnel->reads == 0 ? sniff_protocol(bytes, client->target.port) == PROTOCOL_TLS : sniff_is_late_hello(bytes)) {
        tunnel->watch = WATCH_HELLO;
        return true;
    }
    if (++tunnel->reads == 1 && !opening_allowed(tunnel, &client->refusal))
        return false;
    if (sniff_completes_request_line(&tunnel->line, bytes) && !admit_http(tunnel))
        return false;
    queue_move(&tunnel->origin->out, &client->conn->in, bytes.len);
    if (tunnel->reads >= WATCHED_READS && tunnel->line.is_over)
        tunnel->watch = WATCH_NOTHING;
    return true;
}

/* Some servers that share their port with HTTPS say nothing until they have seen the client's line. */
static bool watch_ssh(struct tunnel *tunnel)
{
    struct client *client = tunnel->base.client;
    struct conn *origin = tunnel->origin;
    if (tunnel->reads == 0) {
        struct slice bytes = queue_slice(&client->conn->in);
        int len = sniff_ssh_line(bytes);
        if (len == -EBADMSG ||
            (len > 0 && sniff_completes_request_line(&tunnel->line, (struct slice){ bytes.data, (size_t)len })))
            return reading_refuse_other_protocol(&client->target, &client->refusal);
        if (len > 0) {
            queue_move(&origin->out, &client->conn->in, (size_t)len);
            tunnel->reads = 1;
        }
    }
    conn_fill(origin);
    struct slice answer = queue_slice(&origin->in);
    bool is_ssh = sniff_may_be_ssh(answer);
    if (is_ssh && answer.len >= strlen("SSH-")) {
        tunnel->watch = WATCH_NOTHING;
        return false;
    }
    /* A client that has said nothing may only have connected ahead of need, and been left waiting too long. */
    if (tunnel->reads == 0 && (sniff_is_http_greeting(answer) || (origin->ended && answer.len == 0))) {
        queue_clear(&origin->in);
        origin->ended = origin->write_failed = true;
        tunnel->watch = WATCH_NOTHING;
    } else if (!is_ssh || origin->ended) {
        reading_refuse_other_protocol(&client->target, &client->refusal);
    }
    return false;
}

static bool watch_answer(struct tunnel *tunnel)
{
    conn_fill(tunnel->origin);
    int retry = sniff_hello_retry(queue_slice(&tunnel->origin->in));
    if (retry == -EAGAIN && !tunnel->origin->ended)
        return false;
    tunnel->watch = retry ? WATCH_SECOND_HELLO : WATCH_NOTHING;
    return true;
}

/* A ChangeCipherSpec, an alert or early data may come before it. */
static bool watch_second_hello(struct tunnel *tunnel)
{
    struct conn *conn = tunnel->base.client->conn;
    struct slice rest = queue_slice(&conn->in), content;
    uint32_t type;
    if (!sniff_take_record(&rest, &type, &content))
        return false;
    if (type != TLS_CHANGE_CIPHER && type != TLS_ALERT && type != TLS_DATA)
        return pass_hello(tunnel, WATCH_NOTHING);
    queue_move(&tunnel->origin->out, &conn->in, conn->in.len - rest.len);
    return true;
}

static bool watch_step(struct tunnel *tunnel)
{
    switch (tunnel->watch) {
    case WATCH_SSH:
        return watch_ssh(tunnel);
    case WATCH_OPENING:
        return watch_opening(tunnel);
    case WATCH_HELLO:
        return pass_hello(tunnel, WATCH_ANSWER);
    case WATCH_ANSWER:
        return watch_answer(tunnel);
    case WATCH_SECOND_HELLO:
        return watch_second_hello(tunnel);
    default:
        return false;
    }
}

static void watch_client(struct tunnel *tunnel)
{
    struct conn *client = tunnel->base.client->conn, *origin = tunnel->origin;
    if (conn_has_room(origin))
        conn_fill(client);
    while (watch_step(tunnel))
        continue;
    if (tunnel->watch == WATCH_NOTHING)
        return;
    conn_flush(origin);
    if (client->ended && !client->read_failed && (client->in.len == 0 || tunnel->watch != WATCH_ANSWER))
        conn_shutdown(origin);
}

/* A lax server may find a request behind a first line of junk. A TLS client may be told that it has the wrong port. */
static void watch_origin(struct tunnel *tunnel)
{
    conn_fill(tunnel->origin);
    struct slice start = queue_slice(&tunnel->origin->in);
    tunnel->origin_spoke = start.len > 0;
    if (tunnel->reads > 0 && slice_take_prefix(&start, "HTTP/1."))
        admit_http(tunnel);
}

static bool is_cut(const struct direction *direction, const struct conn *from, const struct conn *to)
{
    return from->read_failed && direction->held == 0 && conn_unsent(to) == 0;
}

/* The log has the tunnel as allowed, and would otherwise not show that it failed. */
static void report_cut(struct tunnel *tunnel)
{
    struct client *client = tunnel->base.client;
    struct verdict verdict;
    bool was_over = client->conn->ended && !tunnel->origin->lost;
    if (was_over || !enforcer_connection(&client->target, &verdict, &client->refusal))
        return;
    refusal_set(&client->refusal, HTTP_BAD_GATEWAY, "", "%s", tunnel->origin->lost ?: "it reset the connection");
    refusal_cite(&client->refusal, &verdict);
}

static enum front_result run(struct front *base)
{
    struct tunnel *tunnel = CONTAINER_OF(base, struct tunnel, base);
    struct conn *client = base->client->conn, *origin = tunnel->origin;
    if (tunnel->watch != WATCH_NOTHING)
        watch_client(tunnel);
    if (tunnel->kind == TUNNEL_ANY && !tunnel->origin_spoke)
        watch_origin(tunnel);
    if (base->client->refusal.status)
        return FRONT_BROKEN;
    if (tunnel->watch == WATCH_NOTHING)
        pump(&tunnel->up, client, origin);
    if (tunnel->watch != WATCH_ANSWER && tunnel->watch != WATCH_SSH)
        pump(&tunnel->down, origin, client);

    if (client->shut && (origin->shut || origin->write_failed))
        return FRONT_DONE;
    if (is_cut(&tunnel->down, origin, client)) {
        report_cut(tunnel);
        return FRONT_BROKEN;
    }
    if (is_cut(&tunnel->up, client, origin) || client->write_failed || client->owner->timed_out)
        return FRONT_BROKEN;
    if (client->ended || origin->ended)
        task_set_timeout(client->owner, TIMEOUT_HALF_CLOSED_MS);
    return FRONT_OPEN;
}

static void free_tunnel(struct front *base)
{
    struct tunnel *tunnel = CONTAINER_OF(base, struct tunnel, base);
    release_pipe(&tunnel->up);
    release_pipe(&tunnel->down);
    (tunnel->origin->shut && tunnel->origin->ended ? conn_close : conn_reset)(tunnel->origin);
    free(tunnel);
}

struct front *tunnel_new(struct client *client, struct conn *origin, const struct route *route, enum tunnel_kind kind)
{
    struct tunnel *tunnel = xmalloc(sizeof *tunnel);
    *tunnel =
        (struct tunnel){ { run, free_tunnel, client }, origin, *route, .up.pipe = { -1, -1 }, .down.pipe = { -1, -1 } };
    tunnel->kind = kind;
    tunnel->watch = kind == TUNNEL_SSH ? WATCH_SSH : WATCH_OPENING;
    tunnel->excused = kind == TUNNEL_CLIENT_CERTIFICATE ? READING_UNLESS_ASKED : READING_NEVER;
    return &tunnel->base;
}

bool tunnel_still_allowed(const struct front *front, struct refusal *refusal)
{
    const struct tunnel *tunnel = CONTAINER_OF(front, struct tunnel, base);
    const struct target *target = &front->client->target;
    struct verdict verdict;
    if (!route_allowed(&tunnel->route, target, refusal) || !enforcer_connection(target, &verdict, refusal) ||
        !enforcer_opaque(&verdict, refusal) || !enforcer_hello(target, &tunnel->hello, refusal))
        return false;
    /* The client then connects again, and is read. */
    if (tunnel->has_hello && reading_now(tunnel) > tunnel->excused)
        return false;
    if (tunnel->kind == TUNNEL_ANY && reading_covers_port(target, &verdict))
        return false;
    if (tunnel->carries_http && !reading_is_bypassed(target, &verdict))
        return false;
    if (tunnel->kind == TUNNEL_SSH)
        return true;
    return (!tunnel->has_hello && tunnel->reads == 0) || opening_allowed(tunnel, refusal);
}
