/* Decompresses a layer. Its first bytes choose gzip, zstd or nothing, since media types often lie. */
#pragma once

#include "base/error.h"

/* Borrows `fd`. */
struct decoder *decoder_new(int fd) __attribute__((returns_nonnull));
void decoder_free(struct decoder **decoder);
#define AUTO_DECODER CLEANUP(decoder_free)

/* Fills `out` unless the stream ends first, and returns the count of bytes. */
ssize_t decoder_read(struct decoder *decoder, char *out, size_t capacity, struct error *err);
