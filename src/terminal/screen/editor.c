/* Has libvterm work out an editing function, and does to the cells what it says. */
#include <stdarg.h>
#include <stdio.h>

#include "terminal/screen/model.h"

static unsigned within(int value, unsigned limit)
{
    return MIN((unsigned)MAX(value, 0), limit);
}

static struct margins area_of(const struct screen *screen, VTermRect rect)
{
    return (struct margins){ within(rect.start_row, screen->rows), within(rect.end_row, screen->rows),
                             within(rect.start_col, screen->columns), within(rect.end_col, screen->columns) };
}

static void erase(struct screen *screen, struct margins area)
{
    for (unsigned i = area.top; i < area.bottom && area.left < area.right; i++)
        row_erase(&shown_grid(screen)->rows[i], area.left, area.right, screen->columns, screen->cursor.pen.background);
}

/* Moves the first `count` of `total` rows to the end. */
static void rotate(struct row *rows, unsigned total, unsigned count)
{
    struct row first[SCREEN_MAX_ROWS];
    memcpy(first, rows, count * sizeof *rows);
    memmove(rows, rows + count, (total - count) * sizeof *rows);
    memcpy(rows + total - count, first, count * sizeof *rows);
}

static void scroll_up(struct screen *screen, struct margins area, unsigned count, bool keeps_rows)
{
    struct row *rows = shown_grid(screen)->rows;
    if (area.left > 0 || area.right < screen->columns) {
        for (unsigned i = area.top; i + count < area.bottom; i++)
            row_copy(&rows[i], &rows[i + count], area.left, area.right);
    } else {
        for (unsigned i = 0; i < count && keeps_rows && area.top == 0 && !screen->modes.is_alternate; i++)
            history_add(&screen->history, &rows[i], screen->columns);
        rotate(rows + area.top, area.bottom - area.top, count);
    }
    area.top = area.bottom - count;
    erase(screen, area);
}

static void scroll_down(struct screen *screen, struct margins area, unsigned count)
{
    struct row *rows = shown_grid(screen)->rows;
    if (area.left > 0 || area.right < screen->columns) {
        for (unsigned i = area.bottom; i > area.top + count; i--)
            row_copy(&rows[i - 1], &rows[i - 1 - count], area.left, area.right);
    } else {
        rotate(rows + area.top, area.bottom - area.top, area.bottom - area.top - count);
    }
    area.bottom = area.top + count;
    erase(screen, area);
}

static int on_scroll(VTermRect rect, int upward, int leftward, void *user)
{
    struct screen *screen = user;
    struct margins area = area_of(screen, rect);
    if (area.top >= area.bottom || area.left >= area.right)
        return true;
    unsigned count = within(abs(upward), area.bottom - area.top);
    if (upward > 0)
        scroll_up(screen, area, count, screen->edit_keeps_rows);
    else if (upward < 0)
        scroll_down(screen, area, count);
    for (unsigned i = area.top; i < area.bottom && leftward != 0; i++)
        row_shift(&shown_grid(screen)->rows[i], area.left, area.right, leftward, screen->cursor.pen.background);
    return true;
}

static int on_erase(VTermRect rect, UNUSED int is_selective, void *user)
{
    erase(user, area_of(user, rect));
    return true;
}

static void drop_reply(UNUSED const char *bytes, UNUSED size_t len, UNUSED void *user)
{
}

PRINTF_LIKE(2) static void tell(struct screen *screen, const char *format, ...)
{
    char text[64];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    vterm_input_write(screen->editor, text, strlen(text));
}

void editor_reset(struct screen *screen)
{
    vterm_state_reset(vterm_obtain_state(screen->editor), true);
    tell(screen, CSI "?69h");
    screen->editor_margins = no_margins(screen);
}

void editor_start(struct screen *screen)
{
    static const VTermStateCallbacks callbacks = { .scrollrect = on_scroll, .erase = on_erase };
    screen->editor = vterm_new((int)screen->rows, (int)screen->columns);
    vterm_output_set_callback(screen->editor, drop_reply, NULL);
    vterm_state_set_callbacks(vterm_obtain_state(screen->editor), &callbacks, screen);
    editor_reset(screen);
}

void editor_resize(struct screen *screen)
{
    tell(screen, CSI "r" CSI "s" CSI "H");
    vterm_set_size(screen->editor, (int)screen->rows, (int)screen->columns);
    screen->editor_margins = no_margins(screen);
}

static VTermPos editor_position(const struct screen *screen)
{
    VTermPos position;
    vterm_state_get_cursorpos(vterm_obtain_state(screen->editor), &position);
    return position;
}

static void begin(struct screen *screen, struct margins margins, bool keeps_rows)
{
    if (memcmp(&margins, &screen->editor_margins, sizeof margins) != 0)
        tell(screen, CSI "%u;%ur" CSI "%u;%us", margins.top + 1, margins.bottom, margins.left + 1, margins.right);
    screen->editor_margins = margins;
    VTermPos position = editor_position(screen);
    if (position.row != (int)screen->cursor.row || position.col != (int)screen->cursor.column)
        tell(screen, CSI "%u;%uH", screen->cursor.row + 1, screen->cursor.column + 1);
    screen->edit_keeps_rows = keeps_rows;
}

static void end(struct screen *screen)
{
    VTermPos position = editor_position(screen);
    screen->cursor.row = within(position.row, screen->rows - 1);
    screen->cursor.column = within(position.col, screen->columns - 1);
    screen->last_character = 0;
}

void editor_escape(struct screen *screen, const char *name)
{
    begin(screen, screen->margins, true);
    tell(screen, ESC "%s", name);
    end(screen);
}

void editor_control(struct screen *screen, unsigned count, const char *name)
{
    struct margins margins = screen->margins;
    /* Terminals insert and delete characters in any row, but libvterm only between the margins. */
    if (streq(name, "@") || streq(name, "P")) {
        margins.top = 0;
        margins.bottom = screen->rows;
    }
    begin(screen, margins, streq(name, "S"));
    tell(screen, CSI "%u%s", MIN(count, SCREEN_MAX_COLUMNS), name);
    end(screen);
}

/* Most output is lines, so this one is done without libvterm. */
void editor_line_feed(struct screen *screen)
{
    struct cursor *cursor = &screen->cursor;
    if (cursor->row + 1 != screen->margins.bottom)
        cursor->row = MIN(cursor->row + 1, screen->rows - 1);
    else if (cursor->column >= screen->margins.left && cursor->column < screen->margins.right)
        scroll_up(screen, screen->margins, 1, true);
    cursor->wrap_is_pending = false;
    screen->last_character = 0;
}
