#include "base/text.h"

#include <ctype.h>
#include <sys/random.h>

#include "base/alloc.h"

bool text_take_utf8(struct slice *in, uint32_t *ret)
{
    static const uint32_t smallest[] = { 0, 0x80, 0x800, 0x10000 };
    struct slice rest = *in;
    uint32_t code;
    if (!slice_take_uint(&rest, 1, &code) || (code >= 0x80 && code < 0xc0) || code >= 0xf8)
        return false;

    size_t more = code >= 0xf0 ? 3 : code >= 0xe0 ? 2 : code >= 0xc0 ? 1 : 0;
    if (more > 0)
        code &= 0x3fU >> more;
    for (size_t i = 0; i < more; i++) {
        uint32_t next;
        if (!slice_take_uint(&rest, 1, &next) || (next & 0xc0) != 0x80)
            return false;
        code = code << 6 | (next & 0x3f);
    }
    if (code < smallest[more] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return false;
    *in = rest;
    *ret = code;
    return true;
}

bool text_is_utf8(struct slice text)
{
    uint32_t code;
    while (text_take_utf8(&text, &code)) {
    }
    return text.len == 0;
}

static bool is_deceptive(uint32_t code)
{
    static const struct {
        uint32_t first, last;
    } ranges[] = {
        { 0x00, 0x1f },     { 0x7f, 0x9f },     { 0x061c, 0x061c }, { 0x200b, 0x200f },
        { 0x2028, 0x202e }, { 0x2060, 0x2069 }, { 0xfeff, 0xfeff }, { 0xe0000, 0xe007f },
    };
    TABLE_EACH(range, ranges)
        if (code >= range->first && code <= range->last)
            return true;
    return false;
}

static char *printable(const char *text, bool keep_lines)
{
    struct buf out = { 0 };
    struct slice in = slice_of(text);
    while (in.len > 0) {
        const char *start = in.data;
        uint32_t code = 0;
        if (!text_take_utf8(&in, &code)) {
            slice_take_uint(&in, 1, &code);
            buf_printf(&out, "\\x%02x", code);
        } else if (is_deceptive(code) && !(keep_lines && (code == '\n' || code == '\t'))) {
            buf_printf(&out, code < 0x80 ? "\\x%02x" : "\\u%04x", code);
        } else {
            buf_add(&out, start, (size_t)(in.data - start));
        }
    }
    return buf_take(&out);
}

char *text_printable(const char *text)
{
    return printable(text, false);
}

char *text_printable_lines(const char *text)
{
    return printable(text, true);
}

char *text_for_shell(const char *text)
{
    if (*text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-")])
        return xstrdup(text);
    struct buf quoted = { 0 };
    buf_add_char(&quoted, '\'');
    for (; *text; text++) {
        if (*text == '\'')
            buf_add_str(&quoted, "'\\''");
        else
            buf_add_char(&quoted, *text);
    }
    buf_add_char(&quoted, '\'');
    return buf_take(&quoted);
}

char *text_hex(const void *bytes, size_t len)
{
    static const char digits[] = "0123456789abcdef";
    const uint8_t *in = bytes;
    char *out = xcalloc(len + 1, 2);
    for (size_t i = 0; i < len; i++) {
        out[2 * i] = digits[in[i] >> 4];
        out[2 * i + 1] = digits[in[i] & 0xf];
    }
    return out;
}

char *text_random_hex(size_t bytes)
{
    AUTO_FREE uint8_t *raw = xmalloc(bytes);
    if (getentropy(raw, bytes) < 0)
        abort();
    return text_hex(raw, bytes);
}

char *text_size(uint64_t bytes)
{
    static const char *const units[] = { "B", "kB", "MB", "GB", "TB" };
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1000 && unit + 1 < ARRAY_LEN(units); unit++)
        value /= 1000;
    return xasprintf("%.*f %s", unit > 0 ? 1 : 0, value, units[unit]);
}

char *text_utc(time_t when)
{
    char text[32];
    struct tm utc;
    return xstrdup(gmtime_r(&when, &utc) && strftime(text, sizeof text, "%FT%TZ", &utc) ? text : "");
}

void text_percent_decode(struct slice text, bool plus_is_space, struct buf *out)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.data[i];
        if (c == '%' && text.len - i > 2 && isxdigit((unsigned char)text.data[i + 1]) &&
            isxdigit((unsigned char)text.data[i + 2])) {
            c = (char)strtol((const char[]){ text.data[i + 1], text.data[i + 2], '\0' }, NULL, 16);
            i += 2;
        } else if (c == '+' && plus_is_space) {
            c = ' ';
        }
        buf_add_char(out, c);
    }
}
