#include "proxy/mask/stream.h"

void mask_stream_free(struct mask_stream *stream)
{
    queue_clear(&stream->held);
}

void mask_stream_pass(struct mask_stream *stream, const struct masker *masker, struct queue *in, bool last,
                      struct queue *out)
{
    struct queue *held = &stream->held;
    if (in->len == 0 && (!last || held->len == 0))
        return;
    queue_move(held, in, in->len);
    size_t settled = masker_apply(masker, held->memory + held->start, held->len, last, &stream->progress);

    size_t repeated = MIN(stream->shown, settled);
    stream->shown -= repeated;
    queue_drop(held, repeated);
    queue_move(out, held, settled - repeated);
}

void mask_stream_distrust_end(struct mask_stream *stream)
{
    if (stream->held.len < MASK_SHORTEST)
        return;
    stream->progress.owed = stream->held.len;
    stream->progress.found = true;
}

bool mask_stream_can_show(const struct mask_stream *stream)
{
    return stream->held.len > stream->shown && stream->held.len < MASK_OPENING;
}

void mask_stream_show(struct mask_stream *stream, struct queue *out)
{
    for (; mask_stream_can_show(stream); stream->shown++) {
        char byte = queue_slice(&stream->held).data[stream->shown];
        if (stream->shown < stream->progress.owed)
            byte = MASK_BYTE;
        queue_add(out, (struct slice){ &byte, 1 });
    }
}
