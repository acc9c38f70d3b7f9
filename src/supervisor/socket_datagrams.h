/* Carries the datagrams that a sandbox sends to a shared socket. Nothing comes back. */
#pragma once

#include <uv.h>

#include "base/buf.h"
#include "base/error.h"

struct datagram_relay {
    const char *source; /* the host's socket */
    int stream;         /* on which init sends them */
    void (*report)(void *context, const struct error *err);
    void *context;

    struct buf unsent;
    uv_poll_t watch;
    uv_timer_t later;
};

/* The caller sets the first four fields. It lasts until the stream ends. */
int datagram_relay_start(uv_loop_t *loop, struct datagram_relay *relay, struct error *err);
