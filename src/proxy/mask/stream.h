/* Masking for bytes that arrive in pieces. No I/O. */
#pragma once

#include "credential/masker.h"
#include "http/queue.h"

/* It starts zeroed. */
struct mask_stream {
    struct queue held; /* what may be the start of a secret */
    size_t shown;      /* so many of those have been passed on all the same */
    struct mask_progress progress;
};

void mask_stream_free(struct mask_stream *stream);

/* Empties `in`, and adds what is settled to `out`. After a `last` piece, the stream starts anew. */
void mask_stream_pass(struct mask_stream *stream, const struct masker *masker, struct queue *in, bool last,
                      struct queue *out);

/*
 * For a stream whose end cannot be told from a failure. If it has stopped well into what may be a secret, this masks
 * that. Follow it with a `last` piece.
 */
void mask_stream_distrust_end(struct mask_stream *stream);

/*
 * A message may end in a secret's first letter by chance, and its sender then wait for a reply. So fewer than
 * MASK_OPENING held bytes can be passed on. If a secret does follow, the rest of it is still masked.
 */
bool mask_stream_can_show(const struct mask_stream *stream);
void mask_stream_show(struct mask_stream *stream, struct queue *out);
