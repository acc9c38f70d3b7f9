/* Masks the messages that a WebSocket server sends, across their fragments (RFC 6455 section 5). No I/O. */
#pragma once

#include "proxy/mask/stream.h"

/* Frames keep their sizes and their order. It starts zeroed. */
struct mask_websocket {
    bool has_frames;
    uint64_t left;     /* of the current data frame's payload */
    bool ends_message; /* the current data frame does */
    uint64_t taken;    /* payload bytes so far */
    uint64_t given;
    struct queue payload; /* settled, and not given yet */
    struct queue framing; /* headers and control frames, which wait for the payload before them */
};

void mask_websocket_free(struct mask_websocket *websocket);

/* Some tunnels say "websocket" to get past proxies, and then speak something else. Their first byte may show it. */
bool mask_websocket_is_absent(const struct mask_websocket *websocket, struct slice in);

/* Leaves in `in` what is too short to read. Returns null, or why the frames cannot be searched. */
const char *mask_websocket_pass(struct mask_websocket *websocket, struct mask_stream *stream,
                                const struct masker *masker, struct queue *in, struct queue *out);
/* Does mask_stream_show(). */
void mask_websocket_show(struct mask_websocket *websocket, struct mask_stream *stream, struct queue *out);
