/*
 * A connection's first bytes decide its way. HTTP is always read. TLS is terminated where proxy/reading.h says
 * so, and for a refusal, since a 403 says more than a reset. All else is a tunnel. If the client stays silent,
 * the origin is dialled, in case it is the one to speak first.
 *
 * Until the way is chosen, the first bytes stay unconsumed, and the choice is made anew at each turn. So an
 * answer from the origin or a change of rules only has to wake the connection.
 */
#include "proxy/incoming.h"

#include <netinet/tcp.h>

#include "base/alloc.h"
#include "base/netplan.h"
#include "proxy/events.h"
#include "proxy/pinning.h"
#include "proxy/pool.h"
#include "proxy/probe.h"
#include "proxy/reading.h"
#include "proxy/resolver.h"
#include "proxy/tls.h"
#include "proxy/tunnel.h"
#include "wire/proxy.h"

enum {
    ORIGINAL_DESTINATION = 80, /* SO_ORIGINAL_DST and IP6T_SO_ORIGINAL_DST, whose headers clash with libc's */
    SILENCE_MS = 10,
    WEB_SILENCE_MS = 250,
    FIRST_LINE_MS = 100, /* for the rest of what may be a request line, away from the web's ports */
    ACCEPT_PAUSE_MS = 100,
    GREETING_BYTES = 16,
};

enum incoming_state {
    SNIFFING,
    DIALLING,
    SECURING,
    SECURED, /* and nothing has come through TLS yet */
    SERVING,
    TUNNELLING,
    CLOSING,
    ENDED
};

struct incoming {
    struct task task;
    enum incoming_state state;
    struct client client;
    struct dial *dial;
    struct front *front;
    bool has_first_bytes;
    bool offered_no_http;
    enum tunnel_kind tunnel_kind;
    struct probe_question probe;
    struct pinning pinning;
    LIST_ENTRY(incoming) entry;
};

struct listener {
    uv_poll_t poll;
    struct task task;
    int fd;
    bool ipv6;
};

static LIST_HEAD(, incoming) all_incoming;
static size_t incoming_count;

static void log_refusal(struct client *client)
{
    if (client->refusal.status && !client->refusal_logged)
        events_log_refusal(&client->target, NULL, &client->refusal);
    client->refusal_logged = client->refusal.status != 0;
}

/*
 * A sandbox can leak data in the name that it connects to, without ever sending a request. So a connection for which an
 * origin was contacted gets an entry when it ends, unless it has had one.
 */
static void complete_log(struct client *client)
{
    struct verdict verdict;
    struct refusal denial;
    log_refusal(client);
    if (client->owes_entry && !client->refusal.status && enforcer_connection(&client->target, &verdict, &denial))
        events_log_unread(&client->target, &verdict, PROXY_REASON_UNUSED);
    client->owes_entry = false;
}

static void drop_front(struct incoming *incoming)
{
    if (incoming->front)
        incoming->front->free(incoming->front);
    incoming->front = NULL;
    dial_free(take_ptr(&incoming->dial));
    probe_withdraw(&incoming->probe);
}

static void enter(struct incoming *incoming, enum incoming_state state)
{
    incoming->state = state;
    task_clear_timeout(&incoming->task);
    task_wake(&incoming->task);
}

static void end(struct incoming *incoming, void (*close_it)(struct conn *))
{
    complete_log(&incoming->client);
    drop_front(incoming);
    close_it(take_ptr(&incoming->client.conn));
    enter(incoming, ENDED);
}

static bool on_web_port(const struct incoming *incoming)
{
    return port_is_web(incoming->client.target.port);
}

/* Whether the connection may go ahead at all. If not, the client has a refusal afterwards. */
static bool is_allowed(struct incoming *incoming, struct verdict *ret)
{
    struct client *client = &incoming->client;
    return !client->refusal.status && enforcer_connection(&client->target, ret, &client->refusal);
}

/*
 * How long the client may stay silent before we take it that the origin is to speak first. On a web port that is
 * unlikely, so the wait is longer. A host with method or path rules gets no tunnel, so there the wait ends in a
 * refusal.
 */
static unsigned silence_allowed_ms(struct incoming *incoming)
{
    struct verdict verdict;
    if (!is_allowed(incoming, &verdict))
        return TIMEOUT_REFUSED_MS;
    if (verdict.action == POLICY_BOUNDED)
        return on_web_port(incoming) ? TIMEOUT_OPENING_MS : TIMEOUT_REFUSED_MS;
    return on_web_port(incoming) ? WEB_SILENCE_MS : SILENCE_MS;
}

static void start_sniffing(struct incoming *incoming)
{
    unsigned wait = silence_allowed_ms(incoming);
    incoming->has_first_bytes = false;
    enter(incoming, SNIFFING);
    task_set_timeout(&incoming->task, wait);
}

static void serve(struct incoming *incoming, bool http2)
{
    struct client *client = &incoming->client;
    enum transport plain = http2 ? TRANSPORT_PLAIN_HTTP2 : TRANSPORT_PLAIN;
    if (incoming->dial && !client->refusal.status)
        pool_adopt(&client->target, client->conn->tls ? TRANSPORT_TLS : plain, take_ptr(&incoming->dial));
    drop_front(incoming);
    incoming->front = http2 ? front_http2(client) : front_http1(client);
    enter(incoming, SERVING);
    if (client->refusal.status)
        task_set_timeout(&incoming->task, TIMEOUT_REFUSED_MS);
}

static void terminate_tls(struct incoming *incoming, const struct hello *hello)
{
    struct client *client = &incoming->client;
    SSL *tls = tls_accept_as(hello->has_name ? &hello->name : &client->target.host);
    if (!tls) {
        refusal_set(&client->refusal, HTTP_BAD_GATEWAY, "", "the sandbox's certificate authority is damaged");
        end(incoming, conn_reset);
        return;
    }
    incoming->offered_no_http = hello->other_protocol;
    conn_flush(client->conn);
    conn_start_tls(client->conn, tls);
    enter(incoming, SECURING);
    task_set_timeout(&incoming->task, client->refusal.status ? TIMEOUT_LINGER_MS : TIMEOUT_OPENING_MS);
}

static void start_dial(struct incoming *incoming)
{
    if (!incoming->dial)
        incoming->dial = dial_start(&incoming->client.target, false, &incoming->task);
    incoming->client.owes_entry = true;
}

/* Names the rule that let the connection get as far as its failure. */
static void cite_rule(struct incoming *incoming)
{
    struct client *client = &incoming->client;
    struct verdict verdict;
    struct refusal denial;
    if (client->refusal.status == HTTP_BAD_GATEWAY && enforcer_connection(&client->target, &verdict, &denial))
        refusal_cite(&client->refusal, &verdict);
}

static void start_tunnel(struct incoming *incoming, enum tunnel_kind kind)
{
    incoming->tunnel_kind = kind;
    start_dial(incoming);
    enter(incoming, DIALLING);
}

static void route_opaque(struct incoming *incoming)
{
    struct client *client = &incoming->client;
    struct verdict verdict;
    if (!is_allowed(incoming, &verdict) || !enforcer_opaque(&verdict, &client->refusal)) {
        end(incoming, conn_reset);
    } else if (!reading_covers_port(&client->target, &verdict)) {
        start_tunnel(incoming, TUNNEL_ANY);
    } else if (sniff_may_be_ssh(queue_slice(&client->conn->in))) {
        start_tunnel(incoming, TUNNEL_SSH);
    } else {
        reading_refuse_other_protocol(&client->target, &client->refusal);
        end(incoming, conn_reset);
    }
}

/*
 * TLS cannot be terminated if the origin asks for a client certificate. A client could claim that in order to escape
 * being read, so we believe only the origin: a probe makes a handshake with it first.
 */
static void route_by_origin(struct incoming *incoming, const struct hello *hello)
{
    struct client *client = &incoming->client;
    struct probe_question *probe = &incoming->probe;
    task_clear_timeout(&incoming->task);
    if (probe->answer == PROBE_UNASKED)
        probe_ask(probe, &client->target, take_ptr(&incoming->dial), &incoming->task, &client->refusal);
    client->owes_entry |= probe->began_probe;
    if (probe->answer == PROBE_WANTS_CERTIFICATE) {
        incoming->dial = dial_again(&client->target, &probe->route, &incoming->task);
        start_tunnel(incoming, TUNNEL_CLIENT_CERTIFICATE);
    } else if (probe->answer != PROBE_PENDING) {
        terminate_tls(incoming, hello);
    }
}

/* The answer to a refused or failed connection. A client of another protocol could not read a 403. */
static void refuse_tls(struct incoming *incoming, const struct hello *hello)
{
    drop_front(incoming);
    cite_rule(incoming);
    if (hello->other_protocol && !on_web_port(incoming))
        end(incoming, conn_reset);
    else
        terminate_tls(incoming, hello);
}

static bool may_pass_unread(struct client *client, const struct verdict *verdict, const struct hello *hello)
{
    return enforcer_opaque(verdict, &client->refusal) && enforcer_tunnel(&client->target, hello, &client->refusal);
}

static void route_hello(struct incoming *incoming, const struct hello *hello)
{
    struct client *client = &incoming->client;
    struct verdict verdict;
    if (!is_allowed(incoming, &verdict) || !enforcer_hello(&client->target, hello, &client->refusal)) {
        refuse_tls(incoming, hello);
        return;
    }
    enforcer_take_server_name(&client->target, hello);
    enum reading reading = reading_for_hello(&client->target, &verdict, hello);
    if (reading == READING_UNLESS_ASKED) {
        route_by_origin(incoming, hello);
        return;
    }
    probe_withdraw(&incoming->probe);
    if (reading == READING_NEVER) {
        start_tunnel(incoming, TUNNEL_ANY);
        return;
    }
    bool is_other_protocol = hello->other_protocol && !on_web_port(incoming);
    if (is_other_protocol && !may_pass_unread(client, &verdict, hello)) {
        refuse_tls(incoming, hello);
        return;
    }
    terminate_tls(incoming, hello);
}

static void route_tls(struct incoming *incoming)
{
    struct client *client = &incoming->client;
    struct hello hello;
    int r = sniff_client_hello(queue_slice(&client->conn->in), &hello);
    if (r == -EAGAIN && !client->conn->ended && !incoming->task.timed_out)
        return;
    if (r < 0) {
        if (!client->refusal.status)
            enforcer_bad_hello(r, &client->refusal);
        end(incoming, conn_reset);
        return;
    }
    if (incoming->probe.answer == PROBE_UNASKED) {
        pinning_start(&incoming->pinning, &client->target, &hello);
    } else if (client->conn->ended && incoming->probe.answer != PROBE_WANTS_CERTIFICATE) {
        /* The client left while the probe was under way. It has seen no certificate, so this is no sign of pinning. */
        end(incoming, conn_close);
        return;
    }
    route_hello(incoming, &hello);
}

/* Returns whether the dial has failed. After a denial, a client that speaks HTTP can still be told why. */
static bool take_dial_failure(struct incoming *incoming)
{
    struct client *client = &incoming->client;
    const struct refusal *failure = incoming->dial ? dial_failure(incoming->dial) : NULL;
    struct verdict verdict;
    if (!failure)
        return false;
    if (is_allowed(incoming, &verdict))
        client->refusal = *failure;
    cite_rule(incoming);
    if (incoming->probe.answer == PROBE_WANTS_CERTIFICATE)
        probe_forget(&client->target);
    drop_front(incoming);
    if (client->refusal.status == HTTP_BAD_GATEWAY)
        end(incoming, conn_reset);
    else
        start_sniffing(incoming);
    return true;
}

/*
 * A greeting from the origin, as in SMTP, shows that the connection needs a tunnel. But an HTTP server may speak to a
 * silent client too, and a tunnel would then let the client's request pass unread. So HTTP does not count.
 */
static bool origin_speaks_first(const struct incoming *incoming)
{
    const struct conn *origin = incoming->dial ? dial_peek(incoming->dial) : NULL;
    if (!origin || (!origin->readable && origin->in.len == 0))
        return false;
    if (origin->in.len > 0)
        return !sniff_is_http_greeting(queue_slice(&origin->in));
    char start[GREETING_BYTES];
    ssize_t n = recv(origin->fd, start, sizeof start, MSG_PEEK);
    return n <= 0 || !sniff_is_http_greeting((struct slice){ start, (size_t)n });
}

static void await_first_bytes(struct incoming *incoming)
{
    struct verdict verdict;
    if (incoming->client.conn->ended || origin_speaks_first(incoming)) {
        route_opaque(incoming);
    } else if (incoming->task.timed_out) {
        task_clear_timeout(&incoming->task);
        if (is_allowed(incoming, &verdict) && enforcer_opaque(&verdict, &incoming->client.refusal))
            start_dial(incoming);
        else
            end(incoming, conn_reset);
    }
}

static void sniff(struct incoming *incoming)
{
    struct client *client = &incoming->client;
    struct conn *conn = client->conn;
    if (take_dial_failure(incoming))
        return;
    conn_fill(conn);
    conn_flush(conn);
    if (conn->in.len == 0) {
        await_first_bytes(incoming);
        return;
    }

    enum protocol protocol = sniff_protocol(queue_slice(&conn->in), client->target.port);
    if (!incoming->has_first_bytes && !client->refusal.status) {
        bool expects_more = protocol == PROTOCOL_TLS || on_web_port(incoming);
        task_set_timeout(&incoming->task, expects_more ? TIMEOUT_OPENING_MS : FIRST_LINE_MS);
    }
    incoming->has_first_bytes = true;
    if (protocol == PROTOCOL_TLS)
        route_tls(incoming);
    else if (protocol == PROTOCOL_HTTP1 || protocol == PROTOCOL_HTTP2)
        serve(incoming, protocol == PROTOCOL_HTTP2);
    else if (protocol == PROTOCOL_OTHER || conn->ended || incoming->task.timed_out)
        route_opaque(incoming);
}

static void await_dial(struct incoming *incoming)
{
    struct client *client = &incoming->client;
    struct verdict verdict;
    struct route route;
    if (take_dial_failure(incoming) || !dial_peek(incoming->dial))
        return;
    struct conn *origin = dial_finish(&incoming->dial, &route);
    incoming->front = tunnel_new(client, origin, &route, incoming->tunnel_kind);
    if (!is_allowed(incoming, &verdict) || !tunnel_still_allowed(incoming->front, &client->refusal)) {
        end(incoming, conn_reset);
        return;
    }
    if (incoming->tunnel_kind == TUNNEL_CLIENT_CERTIFICATE)
        events_log_unread(&client->target, &verdict, "it asks for a client certificate, so its requests are not read");
    else
        events_log_allowed(&client->target, NULL, &verdict);
    client->owes_entry = false;
    enter(incoming, TUNNELLING);
}

static bool has_sibling(const struct incoming *incoming)
{
    for (const struct incoming *other = LIST_FIRST(&all_incoming); other; other = LIST_NEXT(other, entry))
        if (other != incoming && (other->state == SECURING || other->state == SECURED) &&
            target_equal(&other->client.target, &incoming->client.target))
            return true;
    return false;
}

/*
 * The client has seen the proxy's certificate and left, as one does that pins its origin's. The log says so. Its next
 * connection is read all the same, or any client could escape being read by hanging up once.
 */
static void end_unused(struct incoming *incoming)
{
    struct client *client = &incoming->client;
    if (!client->refusal.status && client->conn->ended &&
        pinning_is_likely(&incoming->pinning, &client->target, client->conn, has_sibling(incoming))) {
        pinning_explain(&client->target, client->conn, &client->refusal);
        cite_rule(incoming);
    }
    end(incoming, conn_close);
}

static void secure(struct incoming *incoming)
{
    struct client *client = &incoming->client;
    struct conn *conn = client->conn;
    conn_fill(conn);
    conn_flush(conn);
    if (!SSL_is_init_finished(conn->tls)) {
        if (conn->ended || incoming->task.timed_out)
            end_unused(incoming);
    } else if (client->refusal.status) {
        serve(incoming, tls_chose_http2(conn->tls));
    } else {
        enter(incoming, SECURED);
        task_set_timeout(&incoming->task, PINNING_HANG_UP_MS);
    }
}

/* A client of another protocol may be waiting for a greeting from the origin. None will come, so the log says why. */
static void log_silence(const struct incoming *incoming)
{
    const struct target *target = &incoming->client.target;
    struct refusal failure;
    refusal_set(&failure, HTTP_BAD_GATEWAY, "", "the client offers no HTTP, and only HTTP can be read");
    reading_advise_bypass(target, &failure);
    events_log_refusal(target, NULL, &failure);
}

static void await_first_data(struct incoming *incoming)
{
    struct conn *conn = incoming->client.conn;
    conn_fill(conn);
    conn_flush(conn);
    if (conn->in.len > 0) {
        pinning_note_use(&incoming->client.target);
        serve(incoming, tls_chose_http2(conn->tls));
    } else if (conn->ended) {
        end_unused(incoming);
    } else if (incoming->task.timed_out) {
        if (incoming->offered_no_http)
            log_silence(incoming);
        serve(incoming, tls_chose_http2(conn->tls));
    }
}

static void run_front(struct incoming *incoming)
{
    enum front_result result = incoming->front->run(incoming->front);
    if (result == FRONT_OPEN)
        return;
    drop_front(incoming);
    log_refusal(&incoming->client);
    if (result == FRONT_BROKEN) {
        end(incoming, conn_reset);
    } else if (result == FRONT_DONE) {
        enter(incoming, CLOSING);
    } else {
        incoming->client.is_explicit = false;
        start_sniffing(incoming);
    }
}

/* Closing with unread input would reset the connection, and the client could lose its response. */
static void linger(struct incoming *incoming)
{
    struct conn *conn = incoming->client.conn;
    conn_fill(conn);
    queue_clear(&conn->in);
    conn_shutdown(conn);
    if (conn->write_failed || (conn->shut && conn->ended) || incoming->task.timed_out)
        end(incoming, conn_close);
    else
        task_set_timeout(&incoming->task, conn->shut ? TIMEOUT_LINGER_MS : TIMEOUT_HALF_CLOSED_MS);
}

static void release(struct incoming *incoming)
{
    task_end(&incoming->task);
    LIST_REMOVE(incoming, entry);
    incoming_count--;
    free(incoming);
}

static void run(struct task *task)
{
    static void (*const steps[])(struct incoming *) = {
        [SNIFFING] = sniff,    [DIALLING] = await_dial,  [SECURING] = secure, [SECURED] = await_first_data,
        [SERVING] = run_front, [TUNNELLING] = run_front, [CLOSING] = linger,  [ENDED] = release,
    };
    struct incoming *incoming = CONTAINER_OF(task, struct incoming, task);
    steps[incoming->state](incoming);
}

static bool original_destination(int fd, bool ipv6, struct target *ret)
{
    struct sockaddr_in6 address = { 0 }; /* the port lies at the same place in both families */
    if (getsockopt(fd, ipv6 ? IPPROTO_IPV6 : IPPROTO_IP, ORIGINAL_DESTINATION, &address,
                   &(socklen_t){ sizeof address }) < 0)
        return false;
    ret->port = ntohs(address.sin6_port);
    return host_from_sockaddr((struct sockaddr *)&address, &ret->host);
}

static void take_connection(int fd, bool ipv6)
{
    struct incoming *incoming = xcalloc(1, sizeof *incoming);
    struct client *client = &incoming->client;
    struct target *target = &client->target;
    incoming->task.run = run;
    client->conn = conn_new(fd, &incoming->task);
    LIST_INSERT_HEAD(&all_incoming, incoming, entry);
    incoming_count++;
    if (!original_destination(fd, ipv6, target)) {
        end(incoming, conn_reset);
        return;
    }

    if (!resolver_restore(&target->host))
        refusal_set(&client->refusal, HTTP_FORBIDDEN, "unknown address",
                    "the sandbox's resolver gave no name this address; look the name up again");
    bool to_gateway = streq(target->host.name, NET_GATEWAY_NAME);
    client->is_explicit = to_gateway && target->port == NET_PROXY_PORT;
    if (incoming_count > LIMIT_CONNECTIONS) {
        refusal_set(&client->refusal, HTTP_UNAVAILABLE, "limit", "the sandbox is over the limit of %d open connections",
                    LIMIT_CONNECTIONS);
        end(incoming, conn_reset);
    } else if (client->is_explicit) {
        serve(incoming, false);
    } else if (target->port == PORT_DNS) {
        client->refusal.status = 0;
        incoming->front = resolver_front(client);
        enter(incoming, SERVING);
    } else {
        start_sniffing(incoming);
    }
}

static void on_connection(uv_poll_t *poll, UNUSED int status, UNUSED int events)
{
    struct listener *listener = CONTAINER_OF(poll, struct listener, poll);
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        take_connection(fd, listener->ipv6);
    } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
        uv_poll_stop(poll);
        task_set_timeout(&listener->task, ACCEPT_PAUSE_MS);
    }
}

static void accept_again(struct task *task)
{
    uv_poll_start(&CONTAINER_OF(task, struct listener, task)->poll, UV_READABLE, on_connection);
}

void incoming_listen(int fd, bool ipv6)
{
    static struct listener listeners[2];
    struct listener *listener = &listeners[ipv6];
    *listener = (struct listener){ .task.run = accept_again, .fd = fd, .ipv6 = ipv6 };
    /*
     * Accepted connections inherit these options. Their packets never leave this machine, so nothing congests them. If
     * the host's default is BBR, its pacing would only slow them down.
     */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    uv_poll_init(uv_default_loop(), &listener->poll, fd);
    accept_again(&listener->task);
}

static void route_again(struct incoming *incoming)
{
    drop_front(incoming);
    start_sniffing(incoming);
}

static bool may_stay_open(struct incoming *incoming)
{
    if (incoming->state == TUNNELLING && !tunnel_still_allowed(incoming->front, &incoming->client.refusal))
        return false;
    struct verdict verdict;
    return !incoming->dial || is_allowed(incoming, &verdict);
}

void incoming_recheck(void)
{
    exchanges_recheck();
    pool_recheck();
    for (struct incoming *incoming = LIST_FIRST(&all_incoming); incoming; incoming = LIST_NEXT(incoming, entry)) {
        if (!may_stay_open(incoming))
            end(incoming, conn_reset);
        else if (incoming->state == DIALLING)
            route_again(incoming);
        else if (incoming->probe.answer == PROBE_PENDING)
            task_wake(&incoming->task);
    }
}

void incoming_log_refusals(void)
{
    for (struct incoming *incoming = LIST_FIRST(&all_incoming); incoming; incoming = LIST_NEXT(incoming, entry))
        complete_log(&incoming->client);
}
