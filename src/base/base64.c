#include "base/base64.h"

#include "base/alloc.h"

enum {
    NOT_A_DIGIT = UINT8_MAX,
};

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

char *base64_encode(struct slice bytes)
{
    char *text = xmalloc((bytes.len + 2) / 3 * 4 + 1), *out = text;
    while (bytes.len > 0) {
        size_t count = MIN(bytes.len, 3);
        uint32_t group = 0;
        slice_take_uint(&bytes, count, &group);
        group <<= 8 * (3 - count);
        memset(out, '=', 4);
        for (size_t i = 0; i <= count; i++)
            out[i] = alphabet[group >> (18 - 6 * i) & 63];
        out += 4;
    }
    *out = '\0';
    return text;
}

/* Decodes four digits at a time, up to the first group that holds anything else. Returns how many groups it took. */
static size_t decode_groups(const uint8_t values[static UINT8_MAX + 1], struct slice text, char *bytes)
{
    size_t groups = 0;
    for (const uint8_t *in = (const uint8_t *)text.data; groups < text.len / 4; groups++, in += 4) {
        uint32_t a = values[in[0]], b = values[in[1]], c = values[in[2]], d = values[in[3]];
        if ((a | b | c | d) == NOT_A_DIGIT)
            break;
        uint32_t group = a << 18 | b << 12 | c << 6 | d;
        *bytes++ = (char)(group >> 16);
        *bytes++ = (char)(group >> 8);
        *bytes++ = (char)group;
    }
    return groups;
}

bool base64_decode(struct slice text, struct buf *out)
{
    /* A start decodes a whole bundle of roots, so this is worth a table, and taking whole groups. */
    uint8_t values[UINT8_MAX + 1];
    memset(values, NOT_A_DIGIT, sizeof values);
    for (uint8_t i = 0; alphabet[i]; i++)
        values[(uint8_t)alphabet[i]] = i;

    char *bytes = buf_reserve(out, text.len);
    size_t count = 0;
    uint32_t pending = 0, bits = 0;
    bool padded = false;
    for (size_t i = 0; i < text.len; i++) {
        if (bits == 0 && !padded) {
            size_t groups = decode_groups(values, (struct slice){ text.data + i, text.len - i }, bytes + count);
            count += 3 * groups;
            i += 4 * groups;
            if (i == text.len)
                break;
        }
        uint8_t c = (uint8_t)text.data[i];
        if (values[c] == NOT_A_DIGIT || padded) {
            padded |= c == '=';
            if (c == '=' || c == '\n' || c == '\r' || c == ' ' || c == '\t')
                continue;
            buf_commit(out, count);
            return false;
        }
        pending = pending << 6 | values[c];
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            bytes[count++] = (char)(pending >> bits);
        }
    }
    buf_commit(out, count);
    return bits < 6;
}
