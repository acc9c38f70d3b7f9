#include "base/slice.h"

#include "base/alloc.h"

bool slice_take_uint(struct slice *in, size_t bytes, uint32_t *ret)
{
    struct slice raw;
    if (!slice_take(in, bytes, &raw))
        return false;
    uint32_t value = 0;
    for (size_t i = 0; i < raw.len; i++)
        value = value << 8 | (uint8_t)raw.data[i];
    *ret = value;
    return true;
}

bool slice_take_prefix(struct slice *in, const char *prefix)
{
    struct slice rest = *in, head;
    if (!slice_take(&rest, strlen(prefix), &head) || !slice_is(head, prefix))
        return false;
    *in = rest;
    return true;
}

bool slice_take_field(struct slice *in, char separator, struct slice *ret)
{
    if (in->len == 0)
        return false;
    const char *end = memchr(in->data, separator, in->len);
    size_t len = end ? (size_t)(end - in->data) : in->len;
    size_t used = end ? len + 1 : len;
    *ret = (struct slice){ in->data, len };
    *in = (struct slice){ in->data + used, in->len - used };
    return true;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

struct slice slice_trim(struct slice s)
{
    while (s.len > 0 && is_blank(s.data[0]))
        s = (struct slice){ s.data + 1, s.len - 1 };
    while (s.len > 0 && is_blank(s.data[s.len - 1]))
        s.len--;
    return s;
}

struct slice slice_skip_bom(struct slice s)
{
    slice_take_prefix(&s, "\xef\xbb\xbf");
    return s;
}

bool slice_to_uint(struct slice s, uint64_t max, uint64_t *ret)
{
    uint64_t value = 0;
    for (size_t i = 0; i < s.len; i++)
        if (s.data[i] < '0' || s.data[i] > '9' || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, s.data[i] - '0', &value))
            return false;
    if (s.len == 0 || value > max)
        return false;
    *ret = value;
    return true;
}

char *slice_dup(struct slice s)
{
    return xstrndup(s.len ? s.data : "", s.len);
}
