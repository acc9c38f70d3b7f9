/* The last part of a paint after which a terminal gets the job's own bytes: all else that those bytes rely on. */
#include "terminal/screen/model.h"

static void resume_pen(const struct cursor *cursor, struct buf *out)
{
    style_encode(&cursor->pen, out);
    if (cursor->draws_lines[0])
        buf_add_str(out, ESC "(0");
    if (cursor->draws_lines[1])
        buf_add_str(out, ESC ")0");
    if (cursor->is_shifted)
        buf_add_char(out, '\016');
}

static void resume_margins(const struct screen *screen, struct buf *out)
{
    const struct margins *margins = &screen->margins;
    if (margins->top > 0 || margins->bottom < screen->rows)
        buf_printf(out, CSI "%u;%ur", margins->top + 1, margins->bottom);
    if (screen->allows_side_margins)
        buf_add_str(out, CSI "?69h");
    if (has_side_margins(screen))
        buf_printf(out, CSI "%u;%us", margins->left + 1, margins->right);
}

static void go_to(struct margins margins, const struct cursor *cursor, unsigned column, struct buf *out)
{
    struct margins area = cursor->has_origin ? margins : (struct margins){ 0 };
    if (cursor->has_origin)
        buf_add_str(out, CSI "?6h");
    buf_printf(out, CSI "%u;%uH", cursor->row - MIN(area.top, cursor->row) + 1, column - MIN(area.left, column) + 1);
}

/* No sequence makes a wrap pending. Only writing the last cell again does. */
void resume_cursor(const struct cursor *cursor, const struct row *row, struct margins margins, struct buf *out)
{
    if (!cursor->wrap_is_pending) {
        go_to(margins, cursor, cursor->column, out);
    } else if (cursor->column < row->used) {
        unsigned column = cursor->column - (row->cells[cursor->column].width == 0);
        go_to(margins, cursor, column, out);
        style_encode(&row->cells[column].style, out);
        buf_printf(out, "%.*s", CELL_BYTES, row->cells[column].text);
    } else {
        go_to(margins, cursor, cursor->column, out);
        style_encode(&(struct style){ .background = row->fill }, out);
        buf_add_char(out, ' ');
    }
    resume_pen(cursor, out);
}

/* Flags that were left on the alternate screen hold again when the program returns to it. */
static void resume_hidden_keyboard(const struct screen *screen, struct screen_keyboard *shown, struct buf *out)
{
    const struct screen_keyboard *wanted = &screen->modes.keyboards[1];
    if (screen->modes.is_alternate || memcmp(shown, wanted, sizeof *shown) == 0)
        return;
    buf_add_str(out, CSI "?1049h");
    modes_paint_keyboard(shown, wanted, out);
    buf_add_str(out, CSI "?1049l");
}

void resume_drawing(struct screen *screen, struct screen_view *view, struct buf *out)
{
    const struct grid *grid = shown_grid(screen);
    resume_hidden_keyboard(screen, &view->modes.keyboards[1], out);
    if (grid->has_saved) {
        resume_cursor(&grid->saved, &grid->rows[grid->saved.row], no_margins(screen), out);
        buf_add_str(out, ESC "7" PLAIN_STYLE);
        if (grid->saved.has_origin)
            buf_add_str(out, CSI "?6l");
    }
    resume_margins(screen, out);
    resume_cursor(&screen->cursor, &grid->rows[screen->cursor.row], screen->margins, out);
}

/* The next bytes may repeat the last character, or add a mark to it, which works only if it was the last thing written. */
static void rewrite_last_character(struct screen *screen, struct buf *out)
{
    const struct cursor *cursor = &screen->cursor;
    unsigned column;
    if (!screen->last_character || !text_find_last(screen, &column))
        return;
    AUTO_BUF struct buf text = { 0 };
    if (!text_encode_again(cursor, &shown_grid(screen)->rows[cursor->row].cells[column], &text))
        return;
    go_to(screen->margins, cursor, column, out);
    buf_add(out, text.data, text.len);
}

void resume_output(struct screen *screen, struct buf *out)
{
    const struct terminal_filter *filter = &screen->filter;
    rewrite_last_character(screen, out);
    if (screen->never_wraps)
        buf_add_str(out, CSI "?7l");
    if (screen->inserts)
        buf_add_str(out, CSI "4h");

    /* The viewer's filter drops a string that holds a control, and so the rest of an image whose start it missed. */
    if (filter->state == TERMINAL_SIXEL)
        buf_add_str(out, ESC "P\001");
    buf_add(out, buf_str(&filter->held), filter->held.len);
    if (filter->is_spoiled && (filter->state == TERMINAL_STRING || filter->state == TERMINAL_STRING_END))
        buf_add_char(out, '\001');
    if (filter->state == TERMINAL_STRING_END)
        buf_add_str(out, ESC);
}
