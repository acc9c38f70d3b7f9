/*
 * Many byte streams over a VM's one channel. The host and the guest run the same code, and only the host opens.
 *
 * A packet is a type byte, a three-byte length and a four-byte stream id, all big-endian, and the payload. Each
 * direction of a stream has its own window and its own end, so a stream that is not read holds up no other. What a peer
 * can make us keep is one window for each stream that the host has opened.
 */
#pragma once

#include <poll.h>

#include "base/buf.h"

enum {
    MUX_WATCH_STREAM = 0,       /* the id of a stream that both sides have from the start, for wire/watch.h */
    MUX_MAX_STREAMS = 2048 + 1, /* with that one */
    MUX_MAX_PAYLOAD = 64 << 10,
    MUX_WINDOW = 256 << 10,
};

enum mux_type {
    MUX_DATA = 1,
    MUX_CREDIT,   /* a number: so many more bytes may be sent */
    MUX_END,      /* no more data follows */
    MUX_UNWANTED, /* no more data is wanted */

    /* These go to the owner's `on_packet`. */
    MUX_OPEN,    /* from the host, with its time as for MUX_CLOCK */
    MUX_CLOCK,   /* empty from the guest; the host answers with an int64_t of nanoseconds since the epoch */
    MUX_STOP,    /* from the host */
    MUX_READY,   /* from the guest, once */
    MUX_STOPPED, /* from the guest: its disks can be cut off without loss */
};

struct mux {
    int channel; /* non-blocking */
    void (*on_packet)(struct mux *mux, enum mux_type type, uint32_t id, struct slice payload);
    struct buf in, out;
    struct mux_stream *streams;
    size_t count;
};

/* Takes ownership of the socket `fd`. Past MUX_MAX_STREAMS it is closed, and the result is false. */
bool mux_add(struct mux *mux, uint32_t id, int fd);
void mux_send(struct mux *mux, enum mux_type type, uint32_t id, struct slice payload);
/*
 * Waits for the streams and for the caller's `others`, whose results are filled in, and moves what can be moved.
 * Returns -EPIPE when the peer is gone, and -EPROTO when it has broken the rules.
 */
int mux_turn(struct mux *mux, struct pollfd *others, size_t other_count, int timeout_ms);
void mux_free(struct mux *mux);
