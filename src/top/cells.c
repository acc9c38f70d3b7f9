#include "top/cells.h"

#include <langinfo.h>
#include <wchar.h>

#include "base/alloc.h"
#include "base/text.h"

static bool locale_is_utf8(void)
{
    return streq(nl_langinfo(CODESET), "UTF-8");
}

static char *spell_out(const char *text)
{
    AUTO_FREE char *printable = text_printable(text);
    bool is_utf8 = locale_is_utf8();
    struct buf out = { 0 };
    struct slice rest = slice_of(printable);
    const char *start = rest.data;
    for (uint32_t code; text_take_utf8(&rest, &code); start = rest.data) {
        if (code < 0x80 || (is_utf8 && wcwidth((wchar_t)code) > 0))
            buf_add(&out, start, (size_t)(rest.data - start));
        else
            buf_printf(&out, "\\u%04x", code);
    }
    return buf_take(&out);
}

/* The functions below take text that has been spelled out. This one returns the character's width, or 0 at the end. */
static int take_character(struct slice *text)
{
    uint32_t code;
    if (!text_take_utf8(text, &code))
        return 0;
    return code < 0x80 ? 1 : wcwidth((wchar_t)code);
}

static int width_of(struct slice text)
{
    int width = 0;
    for (int more; (more = take_character(&text)) > 0;)
        width += more;
    return width;
}

/* The longest start that fits. */
static struct slice head_of(struct slice text, int width)
{
    struct slice rest = text, head = { text.data, 0 };
    for (int more; (more = take_character(&rest)) > 0 && (width -= more) >= 0;)
        head.len = text.len - rest.len;
    return head;
}

static struct slice tail_of(struct slice text, int width)
{
    for (int excess = width_of(text) - width; excess > 0 && text.len > 0;)
        excess -= take_character(&text);
    return text;
}

int cells_width(const char *text)
{
    AUTO_FREE char *safe = spell_out(text);
    return width_of(slice_of(safe));
}

char *cells_fit(const char *text, int width, enum cut cut)
{
    AUTO_FREE char *safe = spell_out(text);
    struct slice whole = slice_of(safe);
    if (head_of(whole, width).len == whole.len)
        return take_ptr(&safe);
    struct slice ellipsis = head_of(slice_of(locale_is_utf8() ? "\u2026" : "..."), width);
    int room = width - width_of(ellipsis);
    if (cut == CUT_START) {
        struct slice tail = tail_of(whole, room);
        return xasprintf("%.*s%.*s", SLICE_ARGS(ellipsis), SLICE_ARGS(tail));
    }
    struct slice head = head_of(whole, room);
    return xasprintf("%.*s%.*s", SLICE_ARGS(head), SLICE_ARGS(ellipsis));
}

static size_t line_length(struct slice text, int width)
{
    struct slice head = head_of(text, width), rest = text;
    if (head.len == text.len || text.data[head.len] == ' ')
        return head.len;
    /* Indentation is no place to break. */
    const char *space = memrchr(head.data, ' ', head.len);
    if (space && space > head.data + strspn(head.data, " "))
        return (size_t)(space - head.data);
    take_character(&rest);
    return MAX(head.len, text.len - rest.len);
}

void cells_wrap(const char *text, int width, struct strv *lines)
{
    struct slice paragraphs = slice_of(text);
    for (struct slice paragraph; slice_take_field(&paragraphs, '\n', &paragraph);) {
        AUTO_FREE char *raw = slice_dup(paragraph);
        AUTO_FREE char *safe = spell_out(raw);
        struct slice rest = slice_of(safe), line = rest;
        do {
            slice_take(&rest, line_length(rest, width), &line);
            strv_add_owned(lines, slice_dup(line));
            slice_take_prefix(&rest, " ");
        } while (rest.len > 0);
    }
}
