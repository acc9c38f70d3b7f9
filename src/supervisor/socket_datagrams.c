#include "supervisor/socket_datagrams.h"

#include <sys/socket.h>

#include "wire/init.h"
#include "workspace/shared_sockets.h"

enum {
    BUSY_RETRY_MS = 2
};

/*
 * Returns false while the server's queue is full. A datagram that no server takes is dropped. The path is looked up
 * each time, since the server may have bound it anew.
 */
static bool deliver(const struct datagram_relay *relay, struct slice datagram)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_CLOSE int server = shared_sockets_connect(relay->source, SOCK_DGRAM, &err);
    int r = server;
    if (r >= 0 && send(server, datagram.data, datagram.len, MSG_NOSIGNAL) < 0)
        r = error_errno(&err, "cannot send to it");
    if (r < 0 && r != -EAGAIN)
        relay->report(relay->context, &err);
    return r != -EAGAIN;
}

static void on_readable(uv_poll_t *watch, int status, int events);

/* Nothing more is read until all whole frames are gone, so a sender waits as it would for the server itself. */
static void pass_on(uv_timer_t *later)
{
    struct datagram_relay *relay = later->data;
    struct slice rest = buf_slice(&relay->unsent), datagram;
    int r = frame_take_datagram(&rest, &datagram);
    size_t done = 0;
    for (; r > 0 && deliver(relay, datagram); r = frame_take_datagram(&rest, &datagram))
        done = relay->unsent.len - rest.len;
    buf_consume(&relay->unsent, done);

    if (r == 0)
        uv_poll_start(&relay->watch, UV_READABLE, on_readable);
    else
        uv_poll_stop(&relay->watch);
    if (r > 0)
        uv_timer_start(later, pass_on, BUSY_RETRY_MS, 0);
}

static void on_readable(uv_poll_t *watch, UNUSED int status, UNUSED int events)
{
    struct datagram_relay *relay = watch->data;
    ssize_t n = recv(relay->stream, buf_reserve(&relay->unsent, FRAME_CHUNK), FRAME_CHUNK, MSG_DONTWAIT);
    if (n > 0) {
        buf_commit(&relay->unsent, (size_t)n);
        pass_on(&relay->later);
    } else if (n == 0 || errno != EAGAIN) {
        uv_poll_stop(watch);
    }
}

int datagram_relay_start(uv_loop_t *loop, struct datagram_relay *relay, struct error *err)
{
    if (uv_poll_init(loop, &relay->watch, relay->stream) < 0)
        return error_set(err, -EIO, "the supervisor cannot watch the shared socket %s", relay->source);
    uv_timer_init(loop, &relay->later);
    relay->watch.data = relay->later.data = relay;
    uv_poll_start(&relay->watch, UV_READABLE, on_readable);
    return 0;
}
