#include "wire/pump.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

bool pump_wants_input(const struct pump *pump, int side)
{
    return !pump->from[side].ended && pump->from[side].start == pump->from[side].end;
}

bool pump_has_output(const struct pump *pump, int side)
{
    return pump->from[!side].start < pump->from[!side].end;
}

static void move_from(struct pump *pump, int side)
{
    struct pump_flow *flow = &pump->from[side];
    if (pump_wants_input(pump, side)) {
        ssize_t n = recv(pump->fd[side], flow->bytes, sizeof flow->bytes, MSG_DONTWAIT);
        flow->start = 0;
        flow->end = n > 0 ? (size_t)n : 0;
        flow->ended = n == 0 || (n < 0 && errno != EAGAIN);
        if (flow->ended)
            shutdown(pump->fd[!side], SHUT_WR);
    }
    if (!pump_has_output(pump, !side))
        return;
    ssize_t n = send(pump->fd[!side], flow->bytes + flow->start, flow->end - flow->start, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (n >= 0) {
        flow->start += (size_t)n;
    } else if (errno != EAGAIN) {
        /* The other direction goes on: a server may answer and hang up before it has read everything. */
        flow->start = flow->end;
        flow->ended = true;
    }
}

bool pump_move(struct pump *pump)
{
    move_from(pump, 0);
    move_from(pump, 1);
    return !pump->from[0].ended || !pump->from[1].ended;
}

void pump_run(int stream, int sock)
{
    setsockopt(sock, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));

    /* Static, so that only the pages that are used take memory. */
    static struct pump pump;
    pump.fd[0] = stream;
    pump.fd[1] = sock;
    while (pump_move(&pump)) {
        struct pollfd watch[2];
        for (int side = 0; side < 2; side++) {
            int events = (pump_wants_input(&pump, side) ? POLLIN : 0) | (pump_has_output(&pump, side) ? POLLOUT : 0);
            watch[side] = (struct pollfd){ .fd = events ? pump.fd[side] : -1, .events = (short)events };
        }
        poll(watch, ARRAY_LEN(watch), -1);
    }
}
