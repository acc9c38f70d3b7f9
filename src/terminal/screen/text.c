/* Puts characters in cells. */
#include <locale.h>
#include <wchar.h>

#include "base/text.h"
#include "terminal/screen/model.h"

/* DEC's graphics, for the bytes from "`" to "~". */
static const wchar_t line_drawing[] = L"◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·";

static locale_t unicode;

/* libvterm's widths predate many emoji, so the C library's are used. A confined process could not load them later. */
__attribute__((constructor)) static void load_widths(void)
{
    unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!unicode)
        unicode = newlocale(LC_CTYPE_MASK, "en_US.UTF-8", (locale_t)0);
}

/* For a character that is newer than the C library, or a host without a UTF-8 locale. */
static unsigned guess_width(uint32_t character)
{
    static const struct {
        uint32_t first, last;
        unsigned width;
    } blocks[] = {
        { 0x300, 0x36f, 0 },   { 0x200b, 0x200f, 0 }, { 0x2e80, 0xa4cf, 2 },   { 0xac00, 0xd7a3, 2 },
        { 0xfe00, 0xfe0f, 0 }, { 0xff01, 0xff60, 2 }, { 0x1f300, 0x1faff, 2 }, { 0x20000, 0x3fffd, 2 },
    };
    TABLE_EACH(block, blocks)
        if (character >= block->first && character <= block->last)
            return block->width;
    return 1;
}

static unsigned width_of(uint32_t character)
{
    if (character < 0x300)
        return 1;
    if (!unicode)
        return guess_width(character);
    locale_t before = uselocale(unicode);
    int width = wcwidth((wchar_t)character);
    uselocale(before);
    return width < 0 ? guess_width(character) : (unsigned)MIN(width, 2);
}

/* Leaves the text as it is if the character does not fit. */
static void append_character(struct cell *cell, uint32_t character)
{
    static const uint8_t leads[] = { 0, 0, 0xc0, 0xe0, 0xf0 };
    size_t start = strnlen(cell->text, CELL_BYTES);
    size_t len = character < 0x80 ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    if (start + len > CELL_BYTES)
        return;
    for (size_t i = len - 1; i > 0; i--) {
        cell->text[start + i] = (char)(0x80 | (character & 0x3f));
        character >>= 6;
    }
    cell->text[start] = (char)(leads[len] | character);
}

static struct row *cursor_row(struct screen *screen)
{
    return &shown_grid(screen)->rows[screen->cursor.row];
}

static unsigned right_edge(const struct screen *screen)
{
    return screen->cursor.column < screen->margins.right ? screen->margins.right : screen->columns;
}

/* Moves the cursor to where a character of that width goes. */
static void make_room(struct screen *screen, unsigned width)
{
    struct cursor *cursor = &screen->cursor;
    if (!cursor->wrap_is_pending && cursor->column + width <= right_edge(screen))
        return;
    if (screen->never_wraps) {
        cursor->column = MIN(cursor->column, right_edge(screen) - width);
        return;
    }
    cursor_row(screen)->is_wrapped = !has_side_margins(screen);
    cursor->column = screen->margins.left;
    editor_line_feed(screen);
}

/* Moves the cursor past `count` cells, which the caller must then set. */
static struct cell *take_cells(struct screen *screen, unsigned count)
{
    struct cursor *cursor = &screen->cursor;
    unsigned start = cursor->column, edge = right_edge(screen);
    if (screen->inserts)
        row_shift(cursor_row(screen), start, edge, -(int)count, 0);
    cursor->wrap_is_pending = start + count == edge;
    cursor->column = MIN(start + count, edge - 1);
    return row_open(cursor_row(screen), start, start + count);
}

bool text_find_last(struct screen *screen, unsigned *ret_column)
{
    const struct row *row = cursor_row(screen);
    unsigned end = screen->cursor.column + screen->cursor.wrap_is_pending;
    if (end == 0 || end > row->used)
        return false;
    *ret_column = end - (row->cells[end - 1].width == 0 ? 2 : 1);
    return true;
}

void text_put(struct screen *screen, uint32_t character)
{
    unsigned width = width_of(character), column;
    if (width == 0) {
        if (text_find_last(screen, &column))
            append_character(&cursor_row(screen)->cells[column], character);
        return;
    }
    make_room(screen, width);
    struct cell *cells = take_cells(screen, width);
    cells[0] = (struct cell){ .width = (uint8_t)width, .style = screen->cursor.pen };
    append_character(&cells[0], character);
    if (width == 2)
        cells[1] = (struct cell){ .style = screen->cursor.pen };
    screen->last_character = character;
}

static void put_line_drawing(struct screen *screen, struct slice text)
{
    for (size_t i = 0; i < text.len; i++)
        text_put(screen, (uint32_t)(text.data[i] >= '`' ? line_drawing[text.data[i] - '`'] : text.data[i]));
}

void text_put_ascii(struct screen *screen, struct slice text)
{
    if (screen->cursor.draws_lines[screen->cursor.is_shifted]) {
        put_line_drawing(screen, text);
        return;
    }
    struct cell cell = { .width = 1, .style = screen->cursor.pen };
    for (size_t done = 0; done < text.len;) {
        make_room(screen, 1);
        unsigned count = (unsigned)MIN(text.len - done, right_edge(screen) - screen->cursor.column);
        struct cell *cells = take_cells(screen, count);
        for (unsigned i = 0; i < count; i++) {
            cells[i] = cell;
            cells[i].text[0] = text.data[done++];
        }
        screen->last_character = (uint8_t)text.data[done - 1];
    }
}

/* Programs repeat within a row. The bound keeps a few bytes from costing much time. */
void text_repeat(struct screen *screen, unsigned count)
{
    for (unsigned i = 0; i < MIN(count, screen->columns) && screen->last_character; i++)
        text_put(screen, screen->last_character);
}

bool text_encode_again(const struct cursor *cursor, const struct cell *cell, struct buf *out)
{
    struct slice text = { cell->text, strnlen(cell->text, CELL_BYTES) }, marks = text;
    uint32_t character;
    if (!style_equal(&cell->style, &cursor->pen) || !text_take_utf8(&marks, &character))
        return false;
    if (cursor->draws_lines[cursor->is_shifted]) {
        const wchar_t *found = wcschr(line_drawing, (wchar_t)character);
        if (character >= '`' && character <= '~')
            return false;
        if (found) {
            buf_add_char(out, (char)('`' + (found - line_drawing)));
            text = marks;
        }
    }
    buf_add(out, text.data, text.len);
    return true;
}
