#define ZLIB_CONST
#include "proxy/mask/inflater.h"

#include <zlib.h>

#include "base/alloc.h"
#include "base/secrecy.h"

enum {
    GZIP_FIRST_BYTE = 0x1f,
    GZIP_WRAPPER = 16, /* added to the window's bits, it makes zlib expect gzip */
};

struct inflater {
    z_stream z;
    bool in_stream;
    uint64_t taken, given;
};

static size_t inflater_count;

static void *memory_new(UNUSED void *context, unsigned count, unsigned size)
{
    return xcalloc(count, size);
}

/* The window may hold a secret. */
static void memory_free(UNUSED void *context, void *block)
{
    free_wiped(block);
}

struct inflater *inflater_new(void)
{
    if (inflater_count == INFLATER_LIMIT)
        return NULL;
    struct inflater *inflater = xmalloc(sizeof *inflater);
    *inflater = (struct inflater){ { .zalloc = memory_new, .zfree = memory_free } };
    if (inflateInit(&inflater->z) != Z_OK)
        abort(); /* only for a library that does not fit its header */
    inflater_count++;
    return inflater;
}

void inflater_free(struct inflater *inflater)
{
    if (!inflater)
        return;
    inflateEnd(&inflater->z);
    free(inflater);
    inflater_count--;
}

void inflater_restart(struct inflater *inflater)
{
    inflater->in_stream = false;
}

/* Some servers leave zlib's wrapper off "deflate" (RFC 9110 section 8.4.1.2). No bare stream starts like a wrapper. */
static int window_bits_for(unsigned char first)
{
    if (first == GZIP_FIRST_BYTE)
        return MAX_WBITS + GZIP_WRAPPER;
    return (first & 0x8f) == Z_DEFLATED ? MAX_WBITS : -MAX_WBITS;
}

const char *inflater_run(struct inflater *inflater, struct slice *in, size_t room, struct queue *out)
{
    z_stream *z = &inflater->z;
    z->next_in = (const Bytef *)in->data;
    z->avail_in = (uInt)in->len;
    z->next_out = (Bytef *)queue_reserve(out, room);
    z->avail_out = (uInt)room;

    /* A gzip file may have several members. */
    int r = Z_STREAM_END;
    while (r == Z_STREAM_END && z->avail_out > 0 && (inflater->in_stream || z->avail_in > 0)) {
        if (!inflater->in_stream)
            inflateReset2(z, window_bits_for(z->next_in[0]));
        r = inflate(z, Z_SYNC_FLUSH);
        inflater->in_stream = r != Z_STREAM_END;
    }

    queue_commit(out, room - z->avail_out);
    inflater->given += room - z->avail_out;
    inflater->taken += in->len - z->avail_in;
    *in = (struct slice){ (const char *)z->next_in, z->avail_in };
    if (r != Z_OK && r != Z_STREAM_END && r != Z_BUF_ERROR)
        return "its compressed content is damaged";
    if (inflater->given > INFLATER_FREE_BYTES + inflater->taken * INFLATER_RATIO)
        return "its content unpacks to more than the limit of 256 MiB and 100 times its size";
    return NULL;
}

bool inflater_is_whole(const struct inflater *inflater)
{
    return !inflater->in_stream;
}

bool inflater_reads(struct slice coding)
{
    return slice_is_nocase(coding, "gzip") || slice_is_nocase(coding, "x-gzip") || slice_is_nocase(coding, "deflate");
}
