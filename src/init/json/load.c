/* Reads JSON text (RFC 8259). Like jansson, it refuses \u0000, lone surrogates and numbers that are out of range. */
#include <assert.h>
#include <ctype.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"
#include "init/json/value.h"

enum {
    MAX_FILE_BYTES = 64 << 20,
    HIGH_SURROGATES = 0xd800,
    LOW_SURROGATES = 0xdc00,
    SURROGATE_BITS = 10, /* of a character, in each half of a pair */
};

struct parser {
    struct slice in;
    bool reject_duplicates;
};

static json_t *take_value(struct parser *parser, unsigned depth);

static bool take_one_of(struct slice *in, const char *choices)
{
    struct slice taken;
    return in->len > 0 && in->data[0] != '\0' && strchr(choices, in->data[0]) && slice_take(in, 1, &taken);
}

/* Tells whether there was at least one. */
static bool take_run_of(struct slice *in, const char *choices)
{
    bool found = false;
    while (take_one_of(in, choices))
        found = true;
    return found;
}

static void skip_space(struct slice *in)
{
    take_run_of(in, " \t\r\n");
}

static bool take_token(struct slice *in, const char *token)
{
    skip_space(in);
    return slice_take_prefix(in, token);
}

static bool take_digits(struct slice *in)
{
    return take_run_of(in, "0123456789");
}

static json_t *take_number(struct slice *in)
{
    struct slice start = *in;
    take_one_of(in, "-");
    if (!take_one_of(in, "0") && !take_digits(in))
        return NULL;
    bool has_fraction = take_one_of(in, ".");
    if (has_fraction && !take_digits(in))
        return NULL;
    bool has_exponent = take_one_of(in, "eE");
    if (has_exponent) {
        take_one_of(in, "+-");
        if (!take_digits(in))
            return NULL;
    }

    AUTO_FREE char *text = xstrndup(start.data, start.len - in->len);
    if (has_fraction || has_exponent)
        return json_real(strtod(text, NULL));
    errno = 0;
    json_int_t value = strtoll(text, NULL, 10);
    return errno == 0 ? json_integer(value) : NULL;
}

/* \uXXXX */
static bool take_code_unit(struct slice *in, uint32_t *ret)
{
    struct slice digits;
    if (!slice_take_prefix(in, "\\u") || !slice_take(in, 4, &digits))
        return false;
    char text[5] = "";
    for (size_t i = 0; i < digits.len; i++) {
        if (!isxdigit((unsigned char)digits.data[i]))
            return false;
        text[i] = digits.data[i];
    }
    *ret = (uint32_t)strtoul(text, NULL, 16);
    return true;
}

static bool is_surrogate(uint32_t unit, uint32_t half)
{
    return unit >> SURROGATE_BITS == half >> SURROGATE_BITS;
}

static void add_utf8(struct buf *out, uint32_t code)
{
    static const uint8_t first_bytes[] = { 0x00, 0xc0, 0xe0, 0xf0 };
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    buf_add_char(out, (char)(first_bytes[more] | code >> 6 * more));
    while (more-- > 0)
        buf_add_char(out, (char)(0x80 | (code >> 6 * more & 0x3f)));
}

static bool take_unicode_escape(struct slice *in, struct buf *out)
{
    uint32_t code, low;
    if (!take_code_unit(in, &code) || code == 0 || is_surrogate(code, LOW_SURROGATES))
        return false;
    if (is_surrogate(code, HIGH_SURROGATES)) {
        if (!take_code_unit(in, &low) || !is_surrogate(low, LOW_SURROGATES))
            return false;
        code = 0x10000 + ((code - HIGH_SURROGATES) << SURROGATE_BITS) + (low - LOW_SURROGATES);
    }
    add_utf8(out, code);
    return true;
}

static bool take_escape(struct slice *in, struct buf *out)
{
    static const struct {
        const char *text;
        char meaning;
    } escapes[] = { { "\\\"", '"' }, { "\\\\", '\\' }, { "\\/", '/' },  { "\\b", '\b' },
                    { "\\f", '\f' }, { "\\n", '\n' },  { "\\r", '\r' }, { "\\t", '\t' } };
    TABLE_EACH(escape, escapes) {
        if (slice_take_prefix(in, escape->text)) {
            buf_add_char(out, escape->meaning);
            return true;
        }
    }
    return take_unicode_escape(in, out);
}

static bool take_character(struct slice *in, struct buf *out)
{
    if (in->len > 0 && in->data[0] == '\\')
        return take_escape(in, out);
    struct slice start = *in;
    uint32_t code;
    if (!text_take_utf8(in, &code) || code < ' ')
        return false;
    buf_add(out, start.data, start.len - in->len);
    return true;
}

static bool is_plain_ascii(uint8_t c)
{
    return c >= ' ' && c < 0x80 && c != '"' && c != '\\';
}

static void take_plain_ascii(struct slice *in, struct buf *out)
{
    size_t length = 0;
    while (length < in->len && is_plain_ascii((uint8_t)in->data[length]))
        length++;
    struct slice run;
    if (length > 0 && slice_take(in, length, &run))
        buf_add(out, run.data, run.len);
}

/* From after the opening quote. */
static bool take_text(struct slice *in, struct buf *out)
{
    do {
        take_plain_ascii(in, out);
        if (take_one_of(in, "\""))
            return true;
    } while (take_character(in, out));
    return false;
}

static json_t *take_string(struct slice *in)
{
    AUTO_BUF struct buf text = { 0 };
    return take_text(in, &text) ? json_string_nocheck(buf_str(&text)) : NULL;
}

static json_t *take_array(struct parser *parser, unsigned depth)
{
    AUTO_JSON json_t *array = json_array();
    if (take_token(&parser->in, "]"))
        return take_ptr(&array);
    do {
        if (json_array_append_new(array, take_value(parser, depth + 1)) < 0)
            return NULL;
    } while (take_token(&parser->in, ","));
    return take_token(&parser->in, "]") ? take_ptr(&array) : NULL;
}

static bool take_member(struct parser *parser, json_t *object, unsigned depth)
{
    AUTO_BUF struct buf key = { 0 };
    if (!take_token(&parser->in, "\"") || !take_text(&parser->in, &key) || !take_token(&parser->in, ":"))
        return false;
    if (parser->reject_duplicates && json_object_get(object, buf_str(&key)))
        return false;
    return json_object_set_new_nocheck(object, buf_str(&key), take_value(parser, depth + 1)) == 0;
}

static json_t *take_object(struct parser *parser, unsigned depth)
{
    AUTO_JSON json_t *object = json_object();
    if (take_token(&parser->in, "}"))
        return take_ptr(&object);
    do {
        if (!take_member(parser, object, depth))
            return NULL;
    } while (take_token(&parser->in, ","));
    return take_token(&parser->in, "}") ? take_ptr(&object) : NULL;
}

static json_t *take_value(struct parser *parser, unsigned depth)
{
    struct slice *in = &parser->in;
    if (depth > JSON_MAX_DEPTH)
        return NULL;
    if (take_token(in, "\""))
        return take_string(in);
    if (take_token(in, "{"))
        return take_object(parser, depth);
    if (take_token(in, "["))
        return take_array(parser, depth);
    if (take_token(in, "true"))
        return json_true();
    if (take_token(in, "false"))
        return json_false();
    if (take_token(in, "null"))
        return json_null();
    return take_number(in);
}

static json_t *fail(json_error_t *error, const char *problem)
{
    if (error) {
        *error = (json_error_t){ .line = -1, .column = -1 };
        snprintf(error->text, sizeof error->text, "%s", problem);
    }
    return NULL;
}

json_t *json_loadb(const char *buffer, size_t buflen, size_t flags, json_error_t *error)
{
    assert(flags == 0 || flags == JSON_REJECT_DUPLICATES);
    struct parser parser = { { buffer, buflen }, .reject_duplicates = flags == JSON_REJECT_DUPLICATES };
    AUTO_JSON json_t *value = take_value(&parser, 1);
    skip_space(&parser.in);
    if (parser.in.len > 0 || !(json_is_object(value) || json_is_array(value)))
        return fail(error, "it is no JSON object or array");
    return take_ptr(&value);
}

json_t *json_load_file(const char *path, size_t flags, json_error_t *error)
{
    AUTO_BUF struct buf text = { 0 };
    int r = read_file_at(AT_FDCWD, path, MAX_FILE_BYTES, &text);
    if (r < 0)
        return fail(error, strerror(-r));
    return json_loadb(buf_str(&text), text.len, flags, error);
}
