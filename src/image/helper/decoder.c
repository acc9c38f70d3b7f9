#include "image/helper/decoder.h"

#include <isa-l/igzip_lib.h>
#include <zstd.h>

#include "base/alloc.h"
#include "base/slice.h"

enum {
    INPUT_BYTES = 512 << 10,
    /* ISA-L must see a gzip header in one piece, and its extra field alone may have 64 KiB. */
    INPUT_LOW_BYTES = 128 << 10,
};

struct output {
    char *data;
    size_t len, capacity;
};

struct decoder {
    int fd;
    bool input_ended;
    bool inside_frame; /* a stream may be several gzip members or zstd frames */
    struct slice input;
    int (*step)(struct decoder *decoder, struct output *out, struct error *err);
    ZSTD_DCtx *zstd;
    struct inflate_state gzip;
    char buffer[INPUT_BYTES];
};

struct decoder *decoder_new(int fd)
{
    struct decoder *decoder = xcalloc(1, sizeof *decoder);
    decoder->fd = fd;
    decoder->input.data = decoder->buffer;
    return decoder;
}

void decoder_free(struct decoder **decoder)
{
    if (*decoder)
        ZSTD_freeDCtx((*decoder)->zstd);
    free(take_ptr(decoder));
}

static void consume(struct decoder *decoder, size_t count)
{
    struct slice used;
    slice_take(&decoder->input, count, &used);
}

static int refill(struct decoder *decoder, struct error *err)
{
    size_t wanted = decoder->inside_frame ? 1 : INPUT_LOW_BYTES;
    if (decoder->input.len >= wanted || decoder->input_ended)
        return 0;
    decoder->input.data = memmove(decoder->buffer, decoder->input.data, decoder->input.len);
    while (decoder->input.len < wanted && !decoder->input_ended) {
        size_t len = decoder->input.len;
        ssize_t n = TEMP_FAILURE_RETRY(read(decoder->fd, decoder->buffer + len, INPUT_BYTES - len));
        if (n < 0)
            return error_errno(err, "cannot read the layer");
        decoder->input.len += (size_t)n;
        decoder->input_ended = n == 0;
    }
    return 0;
}

static int step_plain(struct decoder *decoder, struct output *out, UNUSED struct error *err)
{
    size_t count = MIN(decoder->input.len, out->capacity - out->len);
    memcpy(out->data + out->len, decoder->input.data, count);
    out->len += count;
    consume(decoder, count);
    return 0;
}

static int step_gzip(struct decoder *decoder, struct output *out, struct error *err)
{
    struct inflate_state *state = &decoder->gzip;
    if (!decoder->inside_frame) {
        isal_inflate_init(state);
        state->crc_flag = ISAL_GZIP;
    }
    state->next_in = (uint8_t *)decoder->input.data;
    state->avail_in = (uint32_t)decoder->input.len;
    state->next_out = (uint8_t *)out->data + out->len;
    state->avail_out = (uint32_t)(out->capacity - out->len);
    if (isal_inflate(state) != ISAL_DECOMP_OK)
        return error_set(err, -EBADMSG, "its gzip data is damaged");
    consume(decoder, decoder->input.len - state->avail_in);
    out->len = out->capacity - state->avail_out;
    decoder->inside_frame = state->block_state != ISAL_BLOCK_FINISH;
    return 0;
}

static int step_zstd(struct decoder *decoder, struct output *out, struct error *err)
{
    if (!decoder->zstd && !(decoder->zstd = ZSTD_createDCtx()))
        return error_set(err, -ENOMEM, "cannot start zstd");
    ZSTD_inBuffer from = { decoder->input.data, decoder->input.len, 0 };
    ZSTD_outBuffer to = { out->data, out->capacity, out->len };
    size_t left = ZSTD_decompressStream(decoder->zstd, &to, &from);
    if (ZSTD_isError(left))
        return error_set(err, -EBADMSG, "its zstd data is damaged, or passes the limit of a 128 MiB window: %s",
                         ZSTD_getErrorName(left));
    consume(decoder, from.pos);
    out->len = to.pos;
    decoder->inside_frame = left != 0;
    return 0;
}

static void choose_step(struct decoder *decoder)
{
    uint32_t magic = 0;
    memcpy(&magic, decoder->input.data, MIN(sizeof magic, decoder->input.len));
    magic = le32toh(magic);
    if ((magic & 0xffffff) == 0x088b1f)
        decoder->step = step_gzip;
    else if (magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START)
        decoder->step = step_zstd;
    else
        decoder->step = step_plain;
}

ssize_t decoder_read(struct decoder *decoder, char *out, size_t capacity, struct error *err)
{
    struct output output = { .capacity = MIN(capacity, UINT32_MAX) };
    output.data = out;
    while (output.len < output.capacity) {
        int r = refill(decoder, err);
        if (r < 0)
            return r;
        if (decoder->input.len == 0 && !decoder->inside_frame)
            break;
        if (!decoder->step)
            choose_step(decoder);
        size_t had_in = decoder->input.len, had_out = output.len;
        r = decoder->step(decoder, &output, err);
        if (r < 0)
            return r;
        if (decoder->inside_frame && decoder->input.len == had_in && output.len == had_out)
            return error_set(err, -EBADMSG, "its compressed data ends early");
    }
    return (ssize_t)output.len;
}
