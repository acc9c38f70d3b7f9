/*
 * Brings a real terminal up to date.
 *
 * Between paints it has the plain style, no margins, and lines that wrap, and the view has a hash of each of its rows.
 * When those are not known, the job's rows may begin anywhere, below lines of the user's own. The paint then goes up
 * from the cursor to the job's first row and scrolls from there, so that what is above ends in the scrollback.
 */
#include "terminal/screen/model.h"

#define CANCEL "\030"
#define END_LINK ESC "]8;;" ESC "\\"
/* tmux takes an ED in the top left corner for `clear`, and would copy the screen to its scrollback. */
#define ERASE_DOWN "\r" CSI "2K" CSI "C" CSI "J\r"

enum {
    UNKNOWN_ROW = 0
};

struct painter {
    struct screen *screen;
    struct screen_view *view;
    unsigned rows, columns; /* of the real terminal */
    struct buf *out;
};

/* FNV-1a. A collision costs only a stale row. */
static uint64_t hash_of(struct slice bytes)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < bytes.len; i++)
        hash = (hash ^ (uint8_t)bytes.data[i]) * 0x100000001b3;
    return hash;
}

static uint64_t hash_of_title(const struct screen *screen)
{
    return screen->title.len > 0 ? hash_of(buf_slice(&screen->title)) : 0;
}

static void set_hashes(struct painter *painter, unsigned first, uint64_t hash)
{
    for (unsigned i = first; i < painter->rows; i++)
        painter->view->row_hashes[i] = hash;
}

static const struct cursor *primary_cursor(const struct screen *screen)
{
    return screen->modes.is_alternate ? &screen->grids[0].saved : &screen->cursor;
}

void screen_mark(const struct screen *screen, struct screen_view *view)
{
    *view = (struct screen_view){
        .lines_seen = screen->history.end,
        .clears_seen = screen->history.clears,
        .title_seen = hash_of_title(screen),
        .is_marked = true,
        .has_margins = has_margins(screen) || screen->cursor.has_origin || screen->allows_side_margins,
        .has_saved_origin = screen->grids[0].saved.has_origin,
        .rows = screen->rows,
        .columns = screen->columns,
        .primary_row = primary_cursor(screen)->row,
        .modes = screen->modes,
    };
}

/* Undoes what the job's own bytes may have left, as far as it would disturb a paint. */
static void neutralize(struct painter *painter)
{
    buf_add_str(painter->out, PLAIN_STYLE END_LINK CSI "4l" CSI "?7h");
    if (!painter->view->has_margins)
        return;
    buf_add_str(painter->out, CSI "?6l" CSI "?69l" CSI "r");
    if (!painter->view->modes.is_alternate)
        painter->view->primary_row = 0;
    painter->view->has_margins = false;
}

static void leave_alternate(struct painter *painter)
{
    struct screen_modes *modes = &painter->view->modes;
    modes_paint_keyboard(&modes->keyboards[1], &(struct screen_keyboard){ 0 }, painter->out);
    buf_add_str(painter->out, CSI "?1049l" PLAIN_STYLE);
    modes->is_alternate = false;
    if (painter->view->has_saved_origin) {
        buf_add_str(painter->out, CSI "?6l");
        painter->view->primary_row = 0;
    }
}

static void add_line_feeds(unsigned count, struct buf *out)
{
    for (unsigned i = 0; i < count; i++)
        buf_add_char(out, '\n');
}

/* If the rows that have scrolled off are those at the terminal's top, it only has to scroll too. */
static bool scroll_along(struct painter *painter)
{
    struct screen_view *view = painter->view;
    const struct history *history = &painter->screen->history;
    if (history->end - view->lines_seen > painter->rows)
        return false;
    unsigned count = (unsigned)(history->end - view->lines_seen);
    for (unsigned i = 0; i < count; i++) {
        struct slice row = history_rows(history, view->lines_seen + i, view->lines_seen + i + 1);
        if (row.len < 2 || row.data[row.len - 1] != '\n')
            return false;
        if (hash_of((struct slice){ row.data, row.len - 2 }) != view->row_hashes[i])
            return false;
    }
    if (count == 0)
        return true;
    buf_printf(painter->out, CSI "%uH", painter->rows);
    add_line_feeds(count, painter->out);
    memmove(view->row_hashes, view->row_hashes + count, (painter->rows - count) * sizeof *view->row_hashes);
    set_hashes(painter, painter->rows - count, hash_of(slice_of("")));
    return true;
}

static void add_lines(struct slice lines, struct buf *out)
{
    buf_add(out, lines.data, lines.len);
    if (lines.len > 0 && lines.data[lines.len - 1] != '\n')
        buf_add_str(out, "\r\n");
}

/* Leaves the terminal's screen empty, with all that is older than the job's screen in its scrollback. */
static void paint_history(struct painter *painter)
{
    struct screen_view *view = painter->view;
    const struct history *history = &painter->screen->history;
    /* A terminal that lost rows has scrolled to keep its cursor, and has these lines already. */
    if (view->is_marked && view->columns == painter->columns && view->primary_row >= painter->rows)
        view->lines_seen += view->primary_row + 1 - painter->rows;
    if (view->primary_row > 0)
        buf_printf(painter->out, CSI "%uA", view->primary_row);
    buf_add_str(painter->out, ERASE_DOWN);
    add_lines(history_rows(history, view->lines_seen, history->end), painter->out);
    add_line_feeds(painter->rows - 1, painter->out);
    set_hashes(painter, 0, hash_of(slice_of("")));
}

/* Whether writing `row` and then `next` makes the terminal wrap between them, so that it knows them for one line. */
static bool wraps_into(const struct painter *painter, const struct row *row, const struct row *next)
{
    if (!row->is_wrapped || row->fill || painter->columns != painter->screen->columns || row_length(next) == 0)
        return false;
    return row->used + next->cells[0].width > painter->columns;
}

static void paint_rows(struct painter *painter, const struct grid *grid, unsigned top)
{
    const struct row *rows = grid->rows + top;
    unsigned count = MIN(painter->rows, painter->screen->rows - top);
    AUTO_BUF struct buf text = { 0 };
    bool continues = false;
    for (unsigned i = 0; i < painter->rows; i++) {
        buf_consume(&text, text.len);
        unsigned covered = i < count ? row_encode(&rows[i], painter->columns, &text) : 0;
        bool wraps = i + 1 < count && wraps_into(painter, &rows[i], &rows[i + 1]);
        uint64_t hash = hash_of(buf_slice(&text)) + wraps;
        if (hash == painter->view->row_hashes[i] && !continues)
            continue;
        painter->view->row_hashes[i] = hash;
        if (!continues)
            buf_printf(painter->out, CSI "%uH", i + 1);
        /* A terminal may take an emoji for wider than it is here. In the last row, a wrap would then scroll. */
        bool is_guarded = !continues && i + 1 == painter->rows;
        buf_add_str(painter->out, is_guarded ? CSI "?7l" : "");
        buf_add(painter->out, buf_str(&text), text.len);
        buf_add_str(painter->out, covered < painter->columns ? CSI "K" : "");
        buf_add_str(painter->out, is_guarded ? CSI "?7h" : "");
        continues = wraps;
    }
}

/* The first row to show: as much of the end as fits, but never without the cursor. */
static unsigned first_shown(const struct painter *painter, const struct grid *grid, const struct cursor *cursor)
{
    unsigned height = MAX(grid_height(grid, painter->screen->rows), cursor->row + 1);
    return MIN(height - MIN(height, painter->rows), cursor->row);
}

static void move_cursor(struct painter *painter, const struct cursor *cursor, unsigned top)
{
    buf_printf(painter->out, CSI "%u;%uH", cursor->row - top + 1, MIN(cursor->column + 1, painter->columns));
}

static void paint_primary(struct painter *painter, bool is_known)
{
    struct screen *screen = painter->screen;
    struct screen_view *view = painter->view;
    if (view->rows > 0 && view->clears_seen != screen->history.clears)
        buf_add_str(painter->out, CSI "3J");
    if (!is_known || !scroll_along(painter))
        paint_history(painter);
    view->lines_seen = screen->history.end;
    view->clears_seen = screen->history.clears;
    unsigned top = first_shown(painter, &screen->grids[0], primary_cursor(screen));
    paint_rows(painter, &screen->grids[0], top);
    view->primary_row = primary_cursor(screen)->row - top;
}

static void enter_alternate(struct painter *painter)
{
    struct screen *screen = painter->screen;
    struct cursor saved = screen->grids[0].saved;
    const struct row *row = &screen->grids[0].rows[saved.row];
    saved.row = painter->view->primary_row;
    saved.wrap_is_pending = saved.wrap_is_pending && painter->columns == screen->columns;
    modes_paint_keyboard(&painter->view->modes.keyboards[0], &screen->modes.keyboards[0], painter->out);
    resume_cursor(&saved, row, no_margins(screen), painter->out);
    buf_add_str(painter->out, CSI "?1049h" PLAIN_STYLE);
    buf_add_str(painter->out, saved.has_origin ? CSI "?6l" : "");
    painter->view->has_saved_origin = saved.has_origin;
    painter->view->modes.is_alternate = true;
    set_hashes(painter, 0, UNKNOWN_ROW);
}

/* Returns the first row of the screen that the terminal shows. */
static unsigned paint_cells(struct painter *painter)
{
    struct screen *screen = painter->screen;
    struct screen_view *view = painter->view;
    bool is_known = !view->is_marked && view->rows == painter->rows && view->columns == painter->columns;
    if (view->is_marked)
        neutralize(painter);
    if (view->modes.is_alternate && (!is_known || view->switches_seen != screen->switches)) {
        leave_alternate(painter);
        is_known = false;
    }
    if (!view->modes.is_alternate)
        paint_primary(painter, is_known);
    if (!screen->modes.is_alternate)
        return screen->cursor.row - view->primary_row;
    if (!view->modes.is_alternate)
        enter_alternate(painter);
    unsigned top = first_shown(painter, &screen->grids[1], &screen->cursor);
    paint_rows(painter, &screen->grids[1], top);
    return top;
}

static void paint_title(struct painter *painter)
{
    uint64_t hash = hash_of_title(painter->screen);
    if (hash != painter->view->title_seen)
        buf_printf(painter->out, ESC "]2;%s" ESC "\\", buf_str(&painter->screen->title));
    painter->view->title_seen = hash;
}

void screen_paint(struct screen *screen, struct screen_view *view, unsigned rows, unsigned columns, bool resumes,
                  struct buf *out)
{
    AUTO_BUF struct buf changes = { 0 };
    /* A terminal may be taller than the limit. Its rows below that stay empty. */
    struct painter painter = { screen, view, bounded_rows(rows), columns ? MAX(columns, 2) : 80, &changes };
    unsigned top = paint_cells(&painter);
    bool has_drawn = changes.len > 0;
    uint64_t cursor = (uint64_t)(screen->cursor.row - top) << 32 | screen->cursor.column;
    if (resumes)
        resume_drawing(screen, view, &changes);
    else if (has_drawn || cursor != view->cursor)
        move_cursor(&painter, &screen->cursor, top);
    paint_title(&painter);

    if (view->is_marked)
        buf_add_str(out, CANCEL);
    if (has_drawn) {
        /* Where updates are not synchronized, the cursor would be seen to jump about. */
        buf_add_str(out, CSI "?2026h" CSI "?25l");
        modes_set(&view->modes, 25, false);
    }
    buf_add(out, buf_str(&changes), changes.len);
    struct screen_modes modes = screen->modes;
    if (!resumes)
        modes_drop_reports(&modes);
    modes_paint(&view->modes, &modes, out);
    if (has_drawn)
        buf_add_str(out, CSI "?2026l");

    view->is_marked = false;
    view->switches_seen = screen->switches;
    view->rows = painter.rows;
    view->columns = painter.columns;
    view->cursor = cursor;
    if (resumes) {
        resume_output(screen, out);
        screen_mark(screen, view);
    }
}

static void transcribe_grid(const struct screen *screen, const struct grid *grid, struct buf *out)
{
    unsigned height = grid_height(grid, screen->rows);
    for (unsigned i = 0; i < height; i++) {
        row_encode(&grid->rows[i], screen->columns, out);
        if (!grid->rows[i].is_wrapped || i + 1 == height)
            buf_add_str(out, "\r\n");
    }
}

void screen_transcribe(struct screen *screen, struct buf *out)
{
    struct slice lines = history_rows(&screen->history, 0, screen->history.end);
    if (grid_height(&screen->grids[0], screen->rows) > 0)
        buf_add(out, lines.data, lines.len);
    else
        add_lines(lines, out);
    transcribe_grid(screen, &screen->grids[0], out);
    if (screen->modes.is_alternate)
        transcribe_grid(screen, &screen->grids[1], out);
}
