/* A growable byte buffer. Once anything was added, `data` ends with a NUL that `len` does not count. */
#pragma once

#include "base/slice.h"

struct buf {
    char *data;
    size_t len;
    size_t capacity;
    bool secret; /* set before first use: wipe the bytes whenever they move or are freed */
};

void buf_free(struct buf *buf);
#define AUTO_BUF CLEANUP(buf_free)

/* Room for `n` more bytes at the end. Follow with buf_commit() of as many as were written. */
char *buf_reserve(struct buf *buf, size_t n) __attribute__((returns_nonnull));
void buf_commit(struct buf *buf, size_t n);

void buf_add(struct buf *buf, const void *data, size_t n);
void buf_add_str(struct buf *buf, const char *text);
void buf_add_char(struct buf *buf, char c);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2);
/* Drops the first `n` bytes. */
void buf_consume(struct buf *buf, size_t n);
/* Hands the contents to the caller as a string and leaves `buf` empty. */
char *buf_take(struct buf *buf) __attribute__((returns_nonnull));

static inline const char *buf_str(const struct buf *buf)
{
    return buf->data ?: "";
}

static inline struct slice buf_slice(const struct buf *buf)
{
    return (struct slice){ buf_str(buf), buf->len };
}
