/* The primary screen's lines are wrapped anew. The alternate one is cut, since its program draws it again. */
#include "base/alloc.h"
#include "terminal/screen/model.h"

/* The new rows, of which there may be more than the screen holds. */
struct layout {
    struct row *rows;
    unsigned count, capacity, columns;
};

unsigned bounded_rows(unsigned rows)
{
    return MIN(rows ?: 24, SCREEN_MAX_ROWS);
}

/* A wide character needs two. */
unsigned bounded_columns(unsigned columns)
{
    return MIN(MAX(columns ?: 80, 2), SCREEN_MAX_COLUMNS);
}

void grid_free(struct grid *grid, unsigned rows)
{
    for (unsigned i = 0; i < rows; i++)
        free(grid->rows[i].cells);
    free(grid->rows);
}

static struct row *add_row(struct layout *layout)
{
    if (layout->count == layout->capacity) {
        layout->capacity = layout->capacity * 2 + 32;
        layout->rows = xreallocarray(layout->rows, layout->capacity, sizeof *layout->rows);
    }
    layout->rows[layout->count] = row_new(layout->columns);
    return &layout->rows[layout->count++];
}

static void add_character(struct layout *layout, const struct cell *cell)
{
    struct row *row = &layout->rows[layout->count - 1];
    if (row->used + cell->width > layout->columns) {
        row->is_wrapped = true;
        row = add_row(layout);
    }
    memcpy(&row->cells[row->used], cell, cell->width * sizeof *cell);
    row->used += cell->width;
}

/* Puts a cursor `distance` columns after the text that has been laid out, or before its end if that is negative. */
static void place(const struct layout *layout, int distance, struct cursor *cursor)
{
    unsigned used = layout->rows[layout->count - 1].used;
    unsigned column = (unsigned)((int)used + distance);
    cursor->row = layout->count - 1;
    cursor->column = MIN(column, layout->columns - 1);
    cursor->wrap_is_pending = column >= layout->columns && used == layout->columns;
}

/* A cursor stays with its character. `moved` is changed only if `cursor` is in this row. */
static void lay_out_row(struct layout *layout, const struct row *row, const struct cursor *cursor, bool has_cursor,
                        struct cursor *moved)
{
    unsigned target = cursor->column + cursor->wrap_is_pending;
    /* Blanks before the cursor count, such as the one that ends a prompt. */
    unsigned length = MAX(row_length(row), has_cursor ? MIN(target, row->used) : 0);
    for (unsigned i = 0; i < length; i += row->cells[i].width) {
        add_character(layout, &row->cells[i]);
        if (has_cursor && target >= i && target < i + row->cells[i].width)
            place(layout, -row->cells[i].width, moved);
    }
    if (has_cursor && target >= length)
        place(layout, (int)(target - length), moved);
    if (!row->is_wrapped)
        layout->rows[layout->count - 1].fill = row->fill;
}

static void keep_within(struct cursor *cursor, unsigned rows_gone, unsigned rows, unsigned columns)
{
    cursor->row = MIN(cursor->row - MIN(cursor->row, rows_gone), rows - 1);
    cursor->wrap_is_pending = cursor->wrap_is_pending && cursor->column == columns - 1;
    cursor->column = MIN(cursor->column, columns - 1);
}

static void install(struct grid *grid, unsigned old_rows, struct layout *layout, unsigned rows)
{
    while (layout->count < rows)
        add_row(layout);
    grid_free(grid, old_rows);
    grid->rows = xreallocarray(layout->rows, rows, sizeof *layout->rows);
}

static void rewrap_primary(struct screen *screen, unsigned rows, unsigned columns)
{
    struct grid *grid = &screen->grids[0];
    struct cursor *cursor = screen->modes.is_alternate ? &grid->saved : &screen->cursor;
    struct cursor before = *cursor;
    struct layout layout = { .columns = columns };
    unsigned height = MIN(MAX(grid_height(grid, screen->rows), before.row + 1), screen->rows);
    for (unsigned i = 0; i < height; i++) {
        if (i == 0 || !grid->rows[i - 1].is_wrapped)
            add_row(&layout);
        lay_out_row(&layout, &grid->rows[i], &before, i == before.row, cursor);
    }

    unsigned excess = layout.count - MIN(layout.count, rows);
    for (unsigned i = 0; i < excess; i++) {
        history_add(&screen->history, &layout.rows[i], columns);
        free(layout.rows[i].cells);
    }
    layout.count -= excess;
    if (excess > 0)
        memmove(layout.rows, layout.rows + excess, layout.count * sizeof *layout.rows);
    install(grid, screen->rows, &layout, rows);
    keep_within(cursor, excess, rows, columns);
    if (cursor != &grid->saved)
        keep_within(&grid->saved, excess, rows, columns);
}

static void cut_alternate(struct screen *screen, unsigned rows, unsigned columns)
{
    struct grid *grid = &screen->grids[1];
    unsigned gone = screen->modes.is_alternate ? screen->cursor.row + 1 - MIN(screen->cursor.row + 1, rows) : 0;
    struct layout layout = { .columns = columns };
    for (unsigned i = gone; i < screen->rows && layout.count < rows; i++) {
        struct row *row = add_row(&layout);
        row_copy(row, &grid->rows[i], 0, MIN(grid->rows[i].used, columns));
        row->fill = grid->rows[i].fill;
    }
    install(grid, screen->rows, &layout, rows);
    keep_within(&grid->saved, gone, rows, columns);
    if (screen->modes.is_alternate)
        keep_within(&screen->cursor, gone, rows, columns);
}

void screen_resize(struct screen *screen, unsigned rows, unsigned columns)
{
    rows = bounded_rows(rows);
    columns = bounded_columns(columns);
    if (rows == screen->rows && columns == screen->columns)
        return;
    rewrap_primary(screen, rows, columns);
    cut_alternate(screen, rows, columns);
    screen->rows = rows;
    screen->columns = columns;
    screen->margins = no_margins(screen);
    screen->last_character = 0;
    screen->switches++;
    editor_resize(screen);
}
