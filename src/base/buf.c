#include "base/buf.h"

#include <assert.h>

#include "base/alloc.h"

void buf_free(struct buf *buf)
{
    if (buf->secret && buf->data)
        explicit_bzero(buf->data, buf->capacity);
    free(buf->data);
    *buf = (struct buf){ .secret = buf->secret };
}

char *buf_reserve(struct buf *buf, size_t n)
{
    assert(n < SIZE_MAX / 2 - buf->len);
    size_t needed = buf->len + n + 1;
    if (!buf->data || needed > buf->capacity) {
        size_t capacity = MAX(MAX(needed, buf->capacity * 2), 64), len = buf->len;
        char *data;
        if (buf->secret) {
            data = memcpy(xmalloc(capacity), buf_str(buf), len);
            buf_free(buf);
        } else {
            data = xreallocarray(buf->data, capacity, 1);
        }
        data[len] = '\0';
        *buf = (struct buf){ data, len, capacity, buf->secret };
    }
    return buf->data + buf->len;
}

void buf_commit(struct buf *buf, size_t n)
{
    assert(n < buf->capacity - buf->len);
    buf->len += n;
    buf->data[buf->len] = '\0';
}

void buf_add(struct buf *buf, const void *data, size_t n)
{
    char *end = buf_reserve(buf, n);
    if (n > 0)
        memcpy(end, data, n);
    buf_commit(buf, n);
}

void buf_add_str(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

void buf_add_char(struct buf *buf, char c)
{
    buf_add(buf, &c, 1);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_SECRET char *text = xvasprintf(format, args);
    va_end(args);
    buf_add_str(buf, text);
}

void buf_consume(struct buf *buf, size_t n)
{
    assert(n <= buf->len);
    if (n == 0)
        return;
    buf->len -= n;
    memmove(buf->data, buf->data + n, buf->len + 1);
}

char *buf_take(struct buf *buf)
{
    char *text = buf->data ?: xstrdup("");
    *buf = (struct buf){ .secret = buf->secret };
    return text;
}
