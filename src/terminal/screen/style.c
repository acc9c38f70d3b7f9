/* Colours and attributes, from and to SGR sequences. */
#include "terminal/screen/model.h"

enum {
    FOREGROUND = 38,
    BACKGROUND = 48,
    UNDERLINE_COLOR = 58,
    LAST_UNDERLINE = 5,
};

/* Bold, faint, italic, blinking, reverse, concealed, crossed out, overlined. Each has the bit of its place here. */
static const struct {
    unsigned on, off;
} attributes[] = { { 1, 22 }, { 2, 22 }, { 3, 23 }, { 5, 25 }, { 7, 27 }, { 8, 28 }, { 9, 29 }, { 53, 55 } };

static uint32_t *color_of(struct style *style, unsigned code)
{
    return code == FOREGROUND ? &style->foreground : code == BACKGROUND ? &style->background : &style->underline_color;
}

/* How many numbers after the one at `index` are joined to it by colons. */
static unsigned count_joined(const struct sequence *sgr, unsigned index)
{
    unsigned count = 0;
    while (index + count + 1 < sgr->count && sgr->after_colon & 1U << (index + count + 1))
        count++;
    return count;
}

/* Reads 38;5;N or 38;2;R;G;B, also with colons and then perhaps a colour space. Returns the numbers used after 38. */
static unsigned read_color(const struct sequence *sgr, unsigned index, uint32_t *color)
{
    unsigned joined = count_joined(sgr, index);
    unsigned kind = sequence_number(sgr, index + 1);
    unsigned wanted = kind == 5 ? 2 : kind == 2 ? 4 : 1;
    unsigned used = joined ?: wanted;
    if (wanted == 1 || used < wanted || index + used >= sgr->count)
        return used;
    const unsigned *values = &sgr->numbers[index + 2 + (kind == 2 && joined > wanted)];
    if (kind == 5)
        *color = COLOR_INDEXED | (values[0] & 0xff);
    else
        *color = COLOR_RGB | (values[0] & 0xff) << 16 | (values[1] & 0xff) << 8 | (values[2] & 0xff);
    return used;
}

static void apply_code(struct style *style, unsigned code)
{
    if (code == 0)
        *style = (struct style){ 0 };
    else if (code == 4 || code == 21 || code == 24)
        style->underline = code == 4 ? 1 : code == 21 ? 2 : 0;
    else if (code == FOREGROUND + 1 || code == BACKGROUND + 1 || code == UNDERLINE_COLOR + 1)
        *color_of(style, code - 1) = 0;
    else if ((code / 10 == 3 || code / 10 == 9) && code % 10 < 8)
        style->foreground = COLOR_BASIC | (code % 10 + (code >= 90 ? 8 : 0));
    else if ((code / 10 == 4 || code / 10 == 10) && code % 10 < 8)
        style->background = COLOR_BASIC | (code % 10 + (code >= 100 ? 8 : 0));
    for (size_t i = 0; i < ARRAY_LEN(attributes); i++) {
        if (code == attributes[i].on)
            style->attributes |= (uint16_t)(1U << i);
        else if (code == attributes[i].off)
            style->attributes &= (uint16_t) ~(1U << i);
    }
}

void style_apply(struct style *style, const struct sequence *sgr)
{
    for (unsigned i = 0; i < sgr->count; i++) {
        unsigned code = sgr->numbers[i];
        unsigned used = count_joined(sgr, i);
        if (code == FOREGROUND || code == BACKGROUND || code == UNDERLINE_COLOR)
            used = read_color(sgr, i, color_of(style, code));
        else if (code == 4 && used > 0)
            style->underline = (uint16_t)MIN(sgr->numbers[i + 1], LAST_UNDERLINE);
        else
            apply_code(style, code);
        i += used;
    }
}

/* Coloured output has several numbers for each word, and printf would take most of the time. */
static void add_number(unsigned number, struct buf *out)
{
    char *text = buf_reserve(out, sizeof ";255");
    size_t len = 0;
    text[len++] = ';';
    if (number >= 100)
        text[len++] = (char)('0' + number / 100);
    if (number >= 10)
        text[len++] = (char)('0' + number / 10 % 10);
    text[len++] = (char)('0' + number % 10);
    buf_commit(out, len);
}

static void encode_color(uint32_t color, unsigned code, struct buf *out)
{
    unsigned value = color & COLOR_VALUE;
    if (color >= COLOR_RGB) {
        add_number(code, out);
        add_number(2, out);
        add_number(value >> 16, out);
        add_number(value >> 8 & 0xff, out);
        add_number(value & 0xff, out);
    } else if (color >= COLOR_INDEXED) {
        add_number(code, out);
        add_number(5, out);
        add_number(value, out);
    } else if (color >= COLOR_BASIC) {
        add_number(code - 8 + value % 8 + (value >= 8 ? 60 : 0), out);
    }
}

void style_encode(const struct style *style, struct buf *out)
{
    buf_add_str(out, CSI "0");
    for (size_t i = 0; i < ARRAY_LEN(attributes); i++)
        if (style->attributes & 1U << i)
            add_number(attributes[i].on, out);
    if (style->underline == 1)
        add_number(4, out);
    else if (style->underline > 1)
        buf_printf(out, ";4:%u", style->underline);
    /* Some terminals take only 16 numbers in a sequence. */
    if (style->foreground >= COLOR_RGB && style->background >= COLOR_RGB && style->attributes)
        buf_add_str(out, "m" CSI "39");
    encode_color(style->foreground, FOREGROUND, out);
    encode_color(style->background, BACKGROUND, out);
    buf_add_char(out, 'm');
    /* With colons, so that a terminal that does not know it takes none of its numbers for an attribute. */
    unsigned value = style->underline_color & COLOR_VALUE;
    if (style->underline_color >= COLOR_RGB)
        buf_printf(out, CSI "58:2::%u:%u:%um", value >> 16, value >> 8 & 0xff, value & 0xff);
    else if (style->underline_color)
        buf_printf(out, CSI "58:5:%um", value);
}
