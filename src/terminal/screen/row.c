/* One row of cells. Both halves of a wide character are always there, or neither. */
#include "base/alloc.h"
#include "terminal/screen/model.h"

static struct cell blank(uint32_t background)
{
    return (struct cell){ .text = " ", .width = 1, .style.background = background };
}

static void set_blanks(struct row *row, unsigned start, unsigned end, uint32_t background)
{
    for (unsigned i = start; i < end; i++)
        row->cells[i] = blank(background);
}

struct row row_new(unsigned columns)
{
    return (struct row){ .cells = xreallocarray(NULL, columns, sizeof(struct cell)) };
}

static void extend(struct row *row, unsigned end)
{
    set_blanks(row, row->used, end, row->fill);
    row->used = MAX(row->used, end);
}

static void cut_before(struct row *row, unsigned column)
{
    if (column < row->used && row->cells[column].width == 0)
        set_blanks(row, column - 1, column + 1, row->cells[column].style.background);
}

struct cell *row_open(struct row *row, unsigned start, unsigned end)
{
    extend(row, start);
    cut_before(row, start);
    cut_before(row, end);
    row->used = MAX(row->used, end);
    return &row->cells[start];
}

void row_erase(struct row *row, unsigned start, unsigned end, unsigned columns, uint32_t background)
{
    if (end < columns) {
        row_open(row, start, end);
        set_blanks(row, start, end, background);
        return;
    }
    cut_before(row, start);
    if (background != row->fill)
        extend(row, start);
    row->used = MIN(row->used, start);
    row->fill = background;
    row->is_wrapped = false;
}

void row_shift(struct row *row, unsigned start, unsigned end, int count, uint32_t background)
{
    unsigned distance = MIN((unsigned)abs(count), end - start);
    size_t size = (end - start - distance) * sizeof(struct cell);
    extend(row, end);
    row_open(row, start, end);
    if (count > 0) {
        cut_before(row, start + distance);
        memmove(&row->cells[start], &row->cells[start + distance], size);
        set_blanks(row, end - distance, end, background);
    } else {
        cut_before(row, end - distance);
        memmove(&row->cells[start + distance], &row->cells[start], size);
        set_blanks(row, start, start + distance, background);
    }
}

void row_copy(struct row *to, struct row *from, unsigned start, unsigned end)
{
    extend(from, end);
    memcpy(row_open(to, start, end), row_open(from, start, end), (end - start) * sizeof(struct cell));
}

unsigned row_length(const struct row *row)
{
    struct cell filler = blank(row->fill);
    unsigned length = row->used;
    while (!row->is_wrapped && length > 0 && memcmp(&row->cells[length - 1], &filler, sizeof filler) == 0)
        length--;
    return length;
}

static void change_style(struct style *current, const struct style *wanted, struct buf *out)
{
    if (style_equal(current, wanted))
        return;
    style_encode(wanted, out);
    *current = *wanted;
}

/* Appends cells for as long as they have one style and fit. Returns the column after them. */
static unsigned encode_run(const struct row *row, unsigned column, unsigned end, struct buf *out)
{
    const struct style *style = &row->cells[column].style;
    char *text = buf_reserve(out, (size_t)(end - column) * CELL_BYTES);
    size_t len = 0;
    for (; column < end && style_equal(&row->cells[column].style, style); column += row->cells[column].width) {
        const char *cell = row->cells[column].text;
        memcpy(text + len, cell, CELL_BYTES);
        len += cell[1] ? strnlen(cell, CELL_BYTES) : 1;
    }
    buf_commit(out, len);
    return column;
}

unsigned row_encode(const struct row *row, unsigned columns, struct buf *out)
{
    unsigned length = row_length(row);
    unsigned end = MIN(length, columns);
    if (end < length && row->cells[end].width == 0)
        end--;
    struct style current = { 0 };
    for (unsigned column = 0; column < end;) {
        change_style(&current, &row->cells[column].style, out);
        column = encode_run(row, column, end, out);
    }
    if (row->fill && end < columns) {
        change_style(&current, &(struct style){ .background = row->fill }, out);
        buf_add_str(out, CSI "K");
        end = columns;
    }
    change_style(&current, &(struct style){ 0 }, out);
    return end;
}

unsigned grid_height(const struct grid *grid, unsigned rows)
{
    while (rows > 0 && row_length(&grid->rows[rows - 1]) == 0 && !grid->rows[rows - 1].fill)
        rows--;
    return rows;
}
