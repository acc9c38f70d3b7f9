/*
 * A tunnel to site.test between two socket pairs, with splice() and all.
 *
 * Input: steps, each an action, a length, and that many bytes. The bytes are what a side sends, or the name in a
 * ClientHello.
 */
#include <ctype.h>
#include <openssl/sha.h>
#include <signal.h>
#include <sys/socket.h>

#include "fuzz.h"
#include "http/http1.h"
#include "proxy/tunnel.h"

#define HOST "site.test"

enum {
    PORT_SUBMISSION = 587,
    TURNS = 3,
    WATCHED_READS = 8,
    RANDOM_BYTES = 32,
    CLIENT_HELLO = 1,
    SERVER_HELLO = 2,
};

enum action {
    CLIENT_SENDS,
    CLIENT_SENDS_HELLO,
    CLIENT_ENDS,
    ORIGIN_SENDS,
    ORIGIN_ASKS_AGAIN,
    ORIGIN_ENDS,
    ACTIONS,
};

/* How far the steps have kept to a protocol, judged without the proxy's own parsers. */
enum stage {
    STAGE_LINES, /* as before STARTTLS */
    STAGE_HELLO_SENT,
    STAGE_ASKED_AGAIN,
    STAGE_UNWATCHED,
};

struct side {
    int fd;
    struct buf said, heard;
};

static struct {
    struct task task;
    struct client client;
    struct front *front;
    enum front_result result;
    struct side inside, origin;
    bool origin_spoke_first; /* before it had a whole hello, as no TLS server does */
    enum stage stage;
    unsigned lines;
    bool misbehaved;  /* the client has sent something else than opening lines and hellos for HOST */
    size_t must_stop; /* the offset of a watched hello for another name */
} world;

static void add_number(struct buf *out, size_t number)
{
    buf_add(out, (char[]){ (char)(number >> 8), (char)number }, 2);
}

static void add_handshake(struct buf *out, char type, struct slice body)
{
    buf_add(out, (char[]){ TLS_HANDSHAKE, 3, 3 }, 3);
    add_number(out, body.len + 4);
    buf_add(out, (char[]){ type, 0 }, 2);
    add_number(out, body.len);
    buf_add(out, body.data, body.len);
}

static void add_hello(struct buf *out, struct slice name)
{
    AUTO_BUF struct buf body = { 0 };
    buf_add(&body, (char[2 + RANDOM_BYTES]){ 3, 3 }, 2 + RANDOM_BYTES);
    buf_add(&body, (char[]){ 0, 0, 2, 0x13, 1, 1, 0 }, 7); /* no session, one cipher, no compression */
    add_number(&body, name.len + 9);
    add_number(&body, TLSEXT_TYPE_server_name);
    add_number(&body, name.len + 5);
    add_number(&body, name.len + 3);
    buf_add_char(&body, TLSEXT_NAMETYPE_host_name);
    add_number(&body, name.len);
    buf_add(&body, name.data, name.len);
    add_handshake(out, CLIENT_HELLO, buf_slice(&body));
}

static void add_retry(struct buf *out)
{
    AUTO_BUF struct buf body = { 0 };
    unsigned char random[RANDOM_BYTES];
    SHA256((const unsigned char *)"HelloRetryRequest", strlen("HelloRetryRequest"), random);
    buf_add(&body, (char[]){ 3, 3 }, 2);
    buf_add(&body, random, sizeof random);
    add_handshake(out, SERVER_HELLO, buf_slice(&body));
}

static void close_tunnel(void)
{
    if (world.front) {
        world.front->free(world.front);
        world.front = NULL;
        conn_close(world.client.conn);
    }
}

static void run_tunnel(UNUSED struct task *task)
{
    if (world.front && (world.result = world.front->run(world.front)) != FRONT_OPEN)
        close_tunnel();
}

static void take_turns(void)
{
    char block[4096];
    struct side *sides[] = { &world.inside, &world.origin };
    for (unsigned i = 0; i < TURNS; i++) {
        uv_run(uv_default_loop(), UV_RUN_NOWAIT);
        TABLE_EACH(side, sides)
            for (ssize_t n; (n = read((*side)->fd, block, sizeof block)) > 0;)
                buf_add(&(*side)->heard, block, (size_t)n);
    }
}

static void follow(enum action action, struct slice bytes)
{
    bool watched = world.stage == STAGE_ASKED_AGAIN || (world.stage == STAGE_LINES && world.lines < WATCHED_READS);
    if (action == CLIENT_SENDS_HELLO) {
        if (watched && bytes.len > 0 && tolower((unsigned char)bytes.data[0]) != HOST[0])
            world.must_stop = MIN(world.must_stop, world.inside.said.len);
        world.misbehaved |= !slice_is(bytes, HOST);
        world.stage = watched && world.stage == STAGE_LINES && !world.misbehaved ? STAGE_HELLO_SENT : STAGE_UNWATCHED;
    } else if (action == CLIENT_SENDS && bytes.len > 0) {
        world.lines++;
        world.misbehaved |= world.stage != STAGE_LINES || !isalpha((unsigned char)bytes.data[0]);
        world.misbehaved |= memchr(bytes.data, '/', bytes.len) != NULL; /* it may make a request line */
        world.stage = world.misbehaved ? STAGE_UNWATCHED : world.stage;
    } else if (action == ORIGIN_ASKS_AGAIN && world.stage == STAGE_HELLO_SENT) {
        world.stage = STAGE_ASKED_AGAIN;
    } else if (action == ORIGIN_ENDS || (world.stage == STAGE_HELLO_SENT && action == ORIGIN_SENDS && bytes.len > 0)) {
        world.stage = STAGE_UNWATCHED;
    }
}

static void act(enum action action, struct slice bytes)
{
    struct side *side = action < ORIGIN_SENDS ? &world.inside : &world.origin;
    AUTO_BUF struct buf out = { 0 };
    follow(action, bytes);
    if (action == CLIENT_SENDS_HELLO)
        add_hello(&out, bytes);
    else if (action == ORIGIN_ASKS_AGAIN)
        add_retry(&out);
    else if (action == CLIENT_SENDS || action == ORIGIN_SENDS)
        buf_add(&out, bytes.data, bytes.len);
    else
        shutdown(side->fd, SHUT_WR);

    ssize_t n = out.len > 0 ? send(side->fd, out.data, out.len, MSG_NOSIGNAL) : 0;
    /* It may make a response. */
    world.misbehaved |=
        side == &world.origin && n > 0 && side->said.len < strlen("HTTP/1.") && memchr(out.data, '/', out.len);
    buf_add(&side->said, out.data, (size_t)MAX(n, 0));
    world.origin_spoke_first |= side == &world.origin && n > 0 && world.origin.heard.len == 0;
    take_turns();
}

static bool starts_with(const struct buf *whole, const struct buf *start)
{
    return start->len == 0 || (start->len <= whole->len && memcmp(whole->data, start->data, start->len) == 0);
}

static bool take_right_hello(struct slice *heard)
{
    struct hello hello;
    struct slice records;
    if (sniff_client_hello(*heard, &hello) < 0)
        return false;
    CHECK(!hello.has_name || streq(hello.name.name, HOST));
    return slice_take(heard, hello.wire_len, &records);
}

/* Reads what arrived as a TLS server would. */
static void check_hellos(void)
{
    struct slice heard = buf_slice(&world.origin.heard), content;
    if (!take_right_hello(&heard) || world.origin_spoke_first || sniff_hello_retry(buf_slice(&world.origin.said)) != 1)
        return;
    for (uint32_t type; !take_right_hello(&heard) && sniff_take_record(&heard, &type, &content);)
        continue;
}

/* Nothing that the proxy's own parser would take for a request may have arrived. */
static void check_no_request(void)
{
    CLEANUP(queue_clear) struct queue in = { 0 };
    CLEANUP(http_head_free) struct http_head head = { 0 };
    queue_add(&in, buf_slice(&world.origin.heard));
    CHECK(http1_read_request(&(struct http1_reader){ 0 }, &in, &head) < 0);
}

static void configure(void)
{
    static bool done;
    if (done)
        return;
    AUTO_JSON json_t *rules = json_pack("{s[{s[ss]}]}", "allow", "hosts", HOST, "other.test");
    struct error err = { 0 };
    signal(SIGPIPE, SIG_IGN);
    tasks_start();
    CHECK(enforcer_start("fuzz", NULL, &err) >= 0 && enforcer_configure(rules, NULL, &err) >= 0);
    done = true;
}

void fuzz(struct slice input)
{
    configure();
    world = (typeof(world)){ { run_tunnel }, { .target = { { HOST }, PORT_SUBMISSION } }, .must_stop = SIZE_MAX };
    world.client.conn = conn_new(open_pair(&world.inside.fd), &world.task);
    world.front =
        tunnel_new(&world.client, conn_new(open_pair(&world.origin.fd), &world.task), &(struct route){ 0 }, TUNNEL_ANY);

    while (world.front && input.len > 0) {
        enum action action = take_choice(&input, ACTIONS);
        unsigned len = take_choice(&input, 256);
        act(action, len > 0 ? take_piece(&input, len) : slice_of(""));
        CHECK(!world.front || tunnel_still_allowed(world.front, &(struct refusal){ 0 }));
    }
    act(CLIENT_ENDS, slice_of(""));
    act(ORIGIN_ENDS, slice_of(""));

    CHECK(!world.front && (world.result == FRONT_DONE) == (world.client.refusal.status == 0));
    CHECK(starts_with(&world.inside.said, &world.origin.heard) && starts_with(&world.origin.said, &world.inside.heard));
    CHECK(world.result != FRONT_DONE || world.inside.heard.len == world.origin.said.len);
    CHECK(world.origin.heard.len <= world.must_stop);
    CHECK(world.misbehaved || (world.result == FRONT_DONE && world.origin.heard.len == world.inside.said.len));
    check_hellos();
    check_no_request();

    task_end(&world.task);
    take_turns();
    struct side *sides[] = { &world.inside, &world.origin };
    TABLE_EACH(side, sides) {
        close_fd(&(*side)->fd);
        buf_free(&(*side)->said);
        buf_free(&(*side)->heard);
    }
}
