/*
 * The proxy between a client and its origins, each in either HTTP version, with rules and credentials in force.
 * Connections are queues and the pool is the one below, so nothing is ever dialled.
 *
 * Input: the versions, then steps separated by "|": who acts, and what they send; nothing means that they hang
 * up. In HTTP/2 that is a frame's type, flags, stream and payload, with headers as lines of "NAME VALUE".
 */
#include <nghttp2/nghttp2.h>

#include "fuzz.h"
#include "proxy/carrier.h"
#include "proxy/events.h"
#include "proxy/front.h"
#include "proxy/pool.h"
#include "wiretap.h"

#define KEY "the-made-up-key"

enum {
    MAX_LINKS = 7,
    TURNS = 3,
    MAX_LITERAL = 126, /* its length takes one byte in HPACK */
};

static const char settings[] =
    "{\"rules\": {\"allow\": [{\"hosts\": [\"api.test\", \"auth.test\"]},"
    "   {\"hosts\": [\"site.test\"], \"methods\": [\"GET\", \"HEAD\", \"POST\"], \"paths\": [\"/open/**\"]}]},"
    " \"credentials\": [{\"service\": \"key\", \"sentinel\": \"proxy-managed-key\", \"key\": {\"value\": \"" KEY "\"},"
    "   \"inject\": [{\"domain\": \"api.test\", \"header\": \"Authorization\", \"format\": \"token %s\"}]},"
    "  {\"service\": \"login\", \"oauth\": {\"tokenEndpoint\": {\"host\": \"auth.test\", \"path\": \"/token\"},"
    "   \"resourceHosts\": [\"auth.test\"], \"sentinels\": {\"accessToken\": \"S-A\", \"refreshToken\": \"S-R\"},"
    "   \"responseFields\": {\"accessToken\": \"access_token\", \"refreshToken\": \"data.refresh\","
    "   \"expiresIn\": \"expires_in\"}}}]}";

struct peer {
    struct task task;
    struct conn conn; /* always blocked, so what the proxy sends stays in `wire_out` */
    bool is_http2;
    struct buf said, heard;
};

struct link {
    struct peer peer;
    struct carrier *carrier;
    struct target target;
    enum transport transport;
    size_t requests;
};

static TAILQ_HEAD(, exchange) waiting = TAILQ_HEAD_INITIALIZER(waiting);
static struct {
    struct peer peer;
    struct client client;
    struct front *front;
    bool origins_speak_http2;
    struct link links[MAX_LINKS];
    size_t link_count;
    struct strv tokens;
} world;

static void idle(UNUSED struct task *task)
{
}

static void add_frame(struct buf *out, unsigned type, unsigned flags, unsigned stream, struct slice payload)
{
    const char header[] = { 0,           (char)(payload.len >> 8), (char)payload.len, (char)type, (char)flags, 0, 0, 0,
                            (char)stream };
    buf_add(out, header, sizeof header);
    buf_add(out, payload.data, payload.len);
}

static void add_literal(struct buf *out, struct slice text)
{
    buf_add_char(out, (char)MIN(text.len, MAX_LITERAL));
    buf_add(out, text.data, MIN(text.len, MAX_LITERAL));
}

static void add_step_as_frame(struct buf *out, struct slice step)
{
    unsigned type = take_choice(&step, 16), flags = take_choice(&step, 256), stream = take_choice(&step, 16);
    AUTO_BUF struct buf block = { 0 };
    for (struct slice line, name; type == NGHTTP2_HEADERS && slice_take_field(&step, '\n', &line);) {
        if (!slice_take_field(&line, ' ', &name))
            continue;
        buf_add_char(&block, 0);
        add_literal(&block, name);
        add_literal(&block, line);
    }
    add_frame(out, type, flags, stream, type == NGHTTP2_HEADERS ? buf_slice(&block) : step);
}

static void peer_send(struct peer *peer, struct slice step)
{
    size_t before = peer->said.len;
    if (peer->conn.ended || step.len == 0) {
        peer->conn.ended = true;
        return;
    }
    if (peer->is_http2 && before == 0) {
        buf_add_str(&peer->said, peer == &world.peer ? NGHTTP2_CLIENT_MAGIC : "");
        add_frame(&peer->said, NGHTTP2_SETTINGS, 0, 0, slice_of(""));
    }
    if (peer->is_http2)
        add_step_as_frame(&peer->said, step);
    else
        buf_add(&peer->said, step.data, step.len);
    queue_add(&peer->conn.in, (struct slice){ peer->said.data + before, peer->said.len - before });
}

static void peer_start(struct peer *peer, bool is_http2)
{
    *peer = (struct peer){ { idle }, { .fd = -1, .owner = &peer->task, .blocked = true }, is_http2 };
}

static void peer_receive(struct peer *peer)
{
    buf_add(&peer->heard, queue_slice(&peer->conn.wire_out).data, peer->conn.wire_out.len);
    queue_clear(&peer->conn.wire_out);
}

static void peer_free(struct peer *peer)
{
    task_end(&peer->task);
    queue_clear(&peer->conn.in);
    queue_clear(&peer->conn.out);
    buf_free(&peer->said);
    buf_free(&peer->heard);
}

static void stop_waiting(struct exchange *exchange)
{
    TAILQ_REMOVE(&waiting, exchange, waiting);
    exchange->cancel = NULL;
}

void pool_submit(struct exchange *exchange)
{
    TAILQ_INSERT_TAIL(&waiting, exchange, waiting);
    exchange->cancel = stop_waiting;
}

static struct link *find_link(const struct exchange *exchange)
{
    struct link *link = world.links;
    for (; link < world.links + world.link_count; link++)
        if (link->carrier && host_equal(&link->target.host, &exchange->target.host) &&
            link->transport == exchange->transport && link->carrier->ops->has_room(link->carrier))
            return link;
    if (world.link_count == MAX_LINKS)
        return NULL;
    world.link_count++;
    *link = (struct link){ .target = exchange->target, .transport = exchange->transport };
    peer_start(&link->peer, world.origins_speak_http2 && exchange->request.head.upgrade.len == 0);
    link->carrier = link->peer.is_http2 ? carrier_http2(&link->peer.conn) : carrier_http1(&link->peer.conn, NULL);
    return link;
}

static void close_link(struct link *link)
{
    struct carrier *carrier = take_ptr(&link->carrier);
    if (carrier)
        carrier->ops->free(carrier, NULL);
}

static void close_front(void)
{
    if (world.front)
        world.front->free(world.front);
    world.front = NULL;
}

static void take_turn(void)
{
    if (world.front && world.front->run(world.front) != FRONT_OPEN)
        close_front();
    peer_receive(&world.peer);
    uv_run(uv_default_loop(), UV_RUN_NOWAIT);
    for (struct link *link; !TAILQ_EMPTY(&waiting) && (link = find_link(TAILQ_FIRST(&waiting)));) {
        struct exchange *exchange = TAILQ_FIRST(&waiting);
        stop_waiting(exchange);
        link->requests++;
        link->carrier->ops->add(link->carrier, exchange);
    }
    for (struct link *link = world.links; link < world.links + world.link_count; link++) {
        if (link->carrier && !link->carrier->ops->run(link->carrier))
            close_link(link);
        peer_receive(&link->peer);
    }
}

static void note_login(UNUSED void *context, const json_t *event)
{
    strv_add(&world.tokens, json_get_text(json_object_get(event, "login"), "access"));
    strv_add(&world.tokens, json_get_text(json_object_get(event, "login"), "refresh"));
}

static void configure(void)
{
    static json_t *parsed;
    struct error err = { 0 };
    if (!parsed) {
        AUTO_CLOSE int unread = -1;
        parsed = json_loads(settings, 0, NULL);
        tasks_start();
        events_start(open_pair(&unread));
        CHECK(enforcer_start("fuzz", note_login, &err) >= 0);
    }
    CHECK(enforcer_configure(json_object_get(parsed, "rules"), NULL, &err) >= 0);
    CHECK(enforcer_configure(json_object_get(parsed, "rules"), json_object_get(parsed, "credentials"), &err) >= 0);
}

static void check_bounded_request(const struct http_head *head)
{
    struct slice path = head->path;
    struct host host;
    uint16_t port;
    CHECK(host_parse_authority(head->authority, &host, &port) && streq(host.name, "site.test"));
    CHECK(slice_is(head->method, "GET") || slice_is(head->method, "HEAD") || slice_is(head->method, "POST"));
    CHECK(slice_take_prefix(&path, "/open") && !slice_take_prefix(&path, "/../x"));
}

static void check_other_request(const struct http_head *head)
{
    struct host host;
    uint16_t port;
    CHECK(host_parse_authority(head->authority, &host, &port) && !streq(host.name, "site.test"));
}

static void check_link(const struct link *link, struct slice input)
{
    const char *host = link->target.host.name;
    struct slice heard = buf_slice(&link->peer.heard);
    bool is_bounded = streq(host, "site.test");
    CHECK(is_bounded || streq(host, "api.test") || streq(host, "auth.test"));
    CHECK(wiretap_requests(heard, link->peer.is_http2, is_bounded ? check_bounded_request : check_other_request) <=
          link->requests);
    if (holds_text(heard, KEY) && !holds_text(input, KEY))
        CHECK(streq(host, "api.test") && link->transport != TRANSPORT_PLAIN);
}

static void check_client(struct slice input)
{
    struct slice heard = buf_slice(&world.peer.heard);
    if (!world.peer.is_http2)
        wiretap_responses(buf_slice(&world.peer.said), heard);

    /* The key is masked whatever api.test says. The other hosts never had it, and a refusal quotes the client. */
    bool only_api = true;
    for (const struct link *link = world.links; link < world.links + world.link_count; link++)
        only_api &= streq(link->target.host.name, "api.test");
    if (holds_text(heard, KEY))
        CHECK(holds_text(input, KEY) && (!only_api || holds_text(buf_slice(&world.peer.said), KEY)));

    /* A token that the host has taken, and that nobody repeated, stays out of the sandbox. */
    STRV_EACH(token, &world.tokens) {
        const char *first =
            after_prefix(token, "made-up-") ? memmem(input.data, input.len, token, strlen(token)) : NULL;
        if (first && !holds_text((struct slice){ first + 1, (size_t)(input.data + input.len - first - 1) }, token))
            CHECK(!holds_text(heard, token));
    }
}

void fuzz(struct slice input)
{
    unsigned versions = take_choice(&input, 8);
    configure();
    peer_start(&world.peer, versions & 1);
    world.origins_speak_http2 = versions & 2;
    world.client = (struct client){ &world.peer.conn, { { "site.test" }, PORT_HTTP }, .is_explicit = versions & 4 };
    world.front = (world.peer.is_http2 ? front_http2 : front_http1)(&world.client);

    for (struct slice steps = input, step; world.front && slice_take_field(&steps, '|', &step);) {
        unsigned who = take_choice(&step, MAX_LINKS + 1);
        if (who <= world.link_count)
            peer_send(who == 0 ? &world.peer : &world.links[who - 1].peer, step);
        for (unsigned i = 0; i < TURNS; i++)
            take_turn();
    }

    close_front();
    CHECK(TAILQ_EMPTY(&waiting));
    check_client(input);
    peer_free(&world.peer);
    while (world.link_count > 0) {
        struct link *link = &world.links[--world.link_count];
        close_link(link);
        check_link(link, input);
        peer_free(&link->peer);
    }
    strv_free(&world.tokens);
}
