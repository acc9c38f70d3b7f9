#include "credential/escape.h"

#include <ctype.h>

/* Each reader gets the text after an escape's first character, and advances it past the escape. */

static enum escape_step read_word(struct slice *in, const char *word)
{
    size_t len = strlen(word);
    if (strncmp(in->data, word, MIN(len, in->len)) != 0)
        return ESCAPE_NONE;
    struct slice taken;
    return slice_take(in, len, &taken) ? ESCAPE_READ : ESCAPE_CUT;
}

static bool take_digit(struct slice *in, unsigned base, unsigned *value)
{
    int c = in->len > 0 ? tolower((unsigned char)in->data[0]) : 0;
    if (!(base == 16 ? isxdigit(c) : isdigit(c)))
        return false;
    *value = MIN(*value * base + (unsigned)(isdigit(c) ? c - '0' : c - 'a' + 10), UINT16_MAX);
    *in = (struct slice){ in->data + 1, in->len - 1 };
    return true;
}

static enum escape_step read_hex(struct slice *in, size_t digits, unsigned *value)
{
    for (size_t i = 0; i < digits; i++)
        if (!take_digit(in, 16, value))
            return in->len == 0 ? ESCAPE_CUT : ESCAPE_NONE;
    return ESCAPE_READ;
}

static enum escape_step read_after_backslash(struct slice *in, unsigned *value)
{
    unsigned char kind = (unsigned char)in->data[0];
    *in = (struct slice){ in->data + 1, in->len - 1 };
    if (kind == 'u' || kind == 'x')
        return read_hex(in, kind == 'u' ? 4 : 2, value);
    *value = kind;
    return ispunct(kind) ? ESCAPE_READ : ESCAPE_NONE;
}

static enum escape_step read_entity(struct slice *in, unsigned *value)
{
    static const struct {
        const char *name;
        unsigned char c;
    } entities[] = {
        { "amp;", '&' },    { "lt;", '<' },    { "gt;", '>' },     { "quot;", '"' },   { "apos;", '\'' },
        { "sol;", '/' },    { "bsol;", '\\' }, { "plus;", '+' },   { "equals;", '=' }, { "lowbar;", '_' },
        { "period;", '.' }, { "colon;", ':' }, { "commat;", '@' }, { "percnt;", '%' }, { "dollar;", '$' },
        { "num;", '#' },    { "excl;", '!' },  { "quest;", '?' },  { "comma;", ',' },  { "ast;", '*' },
    };
    if (slice_take_prefix(in, "#")) {
        unsigned base = slice_take_prefix(in, "x") || slice_take_prefix(in, "X") ? 16 : 10;
        while (take_digit(in, base, value))
            continue;
        return read_word(in, ";");
    }
    TABLE_EACH(entity, entities) {
        enum escape_step step = entity->name[0] == in->data[0] ? read_word(in, entity->name) : ESCAPE_NONE;
        if (step != ESCAPE_NONE) {
            *value = entity->c;
            return step;
        }
    }
    return ESCAPE_NONE;
}

enum escape_step escape_extend(struct slice text, struct reading *reading)
{
    if (!escape_starts_with(reading->c))
        return ESCAPE_NONE;
    size_t end = MIN(text.len, ESCAPE_MAX_BYTES);
    struct slice rest = { text.data + reading->len, end - reading->len };
    unsigned value = 0;
    enum escape_step step;
    if (rest.len == 0)
        step = ESCAPE_CUT;
    else if (reading->c == '%')
        step = read_hex(&rest, 2, &value);
    else if (reading->c == '&')
        step = read_entity(&rest, &value);
    else
        step = read_after_backslash(&rest, &value);

    if (step == ESCAPE_CUT)
        return end < ESCAPE_MAX_BYTES ? ESCAPE_CUT : ESCAPE_NONE;
    if (step == ESCAPE_NONE || value < ' ' || value > '~')
        return ESCAPE_NONE;
    *reading = (struct reading){ (unsigned char)value, end - rest.len };
    return ESCAPE_READ;
}
