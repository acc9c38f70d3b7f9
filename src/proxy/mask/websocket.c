#include "proxy/mask/websocket.h"

enum {
    FINAL_BIT = 0x8000,
    EXTENSION_BITS = 0x7000,
    UNASSIGNED_BITS = 0x3400, /* set by neither an opcode nor permessage-deflate */
    OPCODE_BITS = 0x0f00,
    TEXT_OPCODE = 0x0100,
    CONTROL_BIT = 0x0800,
    MASKING_KEY_BIT = 0x0080,
    LENGTH_BITS = 0x007f,
    LENGTH_IN_TWO_BYTES = 126,
    LENGTH_IN_EIGHT_BYTES = 127,
    MAX_FRAMING_BYTES = 1 << 20,
};

/* In `framing`, each is followed by its `len` bytes. */
struct insertion {
    uint64_t after; /* payload bytes */
    size_t len;
};

struct frame {
    uint32_t bits; /* the first two bytes */
    size_t header_len;
    uint64_t payload_len;
};

void mask_websocket_free(struct mask_websocket *websocket)
{
    queue_clear(&websocket->payload);
    queue_clear(&websocket->framing);
}

bool mask_websocket_is_absent(const struct mask_websocket *websocket, struct slice in)
{
    uint32_t first;
    if (websocket->has_frames || !slice_take_uint(&in, 1, &first))
        return false;
    return first << 8 & UNASSIGNED_BITS;
}

static bool read_header(struct slice bytes, struct frame *ret)
{
    struct slice rest = bytes;
    uint32_t bits, high = 0;
    if (!slice_take_uint(&rest, 2, &bits))
        return false;
    uint32_t low = bits & LENGTH_BITS;
    bool whole = true;
    if (low == LENGTH_IN_TWO_BYTES)
        whole = slice_take_uint(&rest, 2, &low);
    else if (low == LENGTH_IN_EIGHT_BYTES)
        whole = slice_take_uint(&rest, 4, &high) && slice_take_uint(&rest, 4, &low);
    *ret = (struct frame){ bits, bytes.len - rest.len, (uint64_t)high << 32 | low };
    return whole;
}

static void insert(struct mask_websocket *websocket, struct queue *in, size_t len)
{
    struct insertion insertion = { websocket->taken, len };
    queue_add(&websocket->framing, (struct slice){ (const char *)&insertion, sizeof insertion });
    queue_move(&websocket->framing, in, len);
    websocket->has_frames = true;
}

static void give_payload(struct mask_websocket *websocket, uint64_t most, struct queue *out)
{
    size_t len = MIN(most, websocket->payload.len);
    queue_move(out, &websocket->payload, len);
    websocket->given += len;
}

static void give(struct mask_websocket *websocket, struct queue *out)
{
    while (websocket->framing.len > 0) {
        struct insertion next;
        memcpy(&next, queue_slice(&websocket->framing).data, sizeof next);
        give_payload(websocket, next.after - websocket->given, out);
        if (websocket->given < next.after)
            return;
        queue_drop(&websocket->framing, sizeof next);
        queue_move(out, &websocket->framing, next.len);
    }
    give_payload(websocket, UINT64_MAX, out);
}

static void take_payload(struct mask_websocket *websocket, struct mask_stream *stream, const struct masker *masker,
                         struct queue *in)
{
    struct queue piece = { 0 };
    queue_move(&piece, in, MIN(websocket->left, in->len));
    websocket->left -= piece.len;
    websocket->taken += piece.len;
    mask_stream_pass(stream, masker, &piece, websocket->ends_message && websocket->left == 0, &websocket->payload);
}

const char *mask_websocket_pass(struct mask_websocket *websocket, struct mask_stream *stream,
                                const struct masker *masker, struct queue *in, struct queue *out)
{
    for (struct frame frame; in->len > 0; give(websocket, out)) {
        if (websocket->left > 0) {
            take_payload(websocket, stream, masker, in);
            continue;
        }
        if (!read_header(queue_slice(in), &frame))
            return NULL;
        bool is_control = frame.bits & CONTROL_BIT;
        if (frame.bits & (EXTENSION_BITS | MASKING_KEY_BIT) || (is_control && frame.payload_len >= LENGTH_IN_TWO_BYTES))
            return "a WebSocket frame is compressed or malformed";
        if (websocket->framing.len > MAX_FRAMING_BYTES)
            return "the WebSocket frames inside one word are over the limit of 1 MiB";

        if (!is_control) {
            insert(websocket, in, frame.header_len);
            websocket->left = frame.payload_len;
            if (frame.bits & OPCODE_BITS)
                stream->progress.is_text = (frame.bits & OPCODE_BITS) == TEXT_OPCODE;
            websocket->ends_message = frame.bits & FINAL_BIT;
            take_payload(websocket, stream, masker, in);
        } else if (in->len >= frame.header_len + frame.payload_len) {
            struct mask_progress progress = { .is_text = true };
            masker_apply(masker, in->memory + in->start + frame.header_len, frame.payload_len, true, &progress);
            stream->progress.found |= progress.found;
            insert(websocket, in, frame.header_len + frame.payload_len);
        } else {
            return NULL;
        }
    }
    return NULL;
}

void mask_websocket_show(struct mask_websocket *websocket, struct mask_stream *stream, struct queue *out)
{
    mask_stream_show(stream, &websocket->payload);
    give(websocket, out);
}
