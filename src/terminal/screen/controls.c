/* What each control character and sequence does, as in "XTerm Control Sequences". */
#include "terminal/screen/model.h"

enum {
    MAX_TITLE_BYTES = 1024
};

static void move_to(struct screen *screen, unsigned row, unsigned column)
{
    if (screen->cursor.has_origin) {
        row = MIN(MAX(row, screen->margins.top), screen->margins.bottom - 1);
        column = MIN(MAX(column, screen->margins.left), screen->margins.right - 1);
    }
    screen->cursor.row = MIN(row, screen->rows - 1);
    screen->cursor.column = MIN(column, screen->columns - 1);
    screen->cursor.wrap_is_pending = false;
    screen->last_character = 0;
}

/* From the numbers in a sequence, which count from one, and from the margins in origin mode. */
static unsigned row_named(const struct screen *screen, unsigned number)
{
    return (number ?: 1) - 1 + (screen->cursor.has_origin ? screen->margins.top : 0);
}

static unsigned column_named(const struct screen *screen, unsigned number)
{
    return (number ?: 1) - 1 + (screen->cursor.has_origin ? screen->margins.left : 0);
}

static void return_carriage(struct screen *screen)
{
    move_to(screen, screen->cursor.row, screen->cursor.column >= screen->margins.left ? screen->margins.left : 0);
}

/* A margin stops a cursor that comes from within it, which libvterm does only in origin mode. */
static void edit(struct screen *screen, unsigned count, const char *name)
{
    struct cursor before = screen->cursor;
    struct margins margins = screen->margins;
    editor_control(screen, count, name);
    unsigned row = screen->cursor.row, column = screen->cursor.column;
    row = before.row >= margins.top ? MAX(row, margins.top) : row;
    row = before.row < margins.bottom ? MIN(row, margins.bottom - 1) : row;
    column = before.column >= margins.left ? MAX(column, margins.left) : column;
    column = before.column < margins.right ? MIN(column, margins.right - 1) : column;
    move_to(screen, row, column);
}

/* xterm would also erase the character that filled the row. tmux keeps it, and top and grep count on that. */
static void erase_after_full_row(struct screen *screen, unsigned end_row)
{
    for (unsigned i = screen->cursor.row + 1; i < end_row; i++)
        row_erase(&shown_grid(screen)->rows[i], 0, screen->columns, screen->columns, screen->cursor.pen.background);
}

/* A wrap at a side margin does not outlast that margin. */
static void forget_wrap_at_margin(const struct screen *screen, struct cursor *cursor)
{
    cursor->wrap_is_pending = cursor->wrap_is_pending && cursor->column == screen->columns - 1;
}

static void save_cursor(struct screen *screen)
{
    shown_grid(screen)->saved = screen->cursor;
    forget_wrap_at_margin(screen, &shown_grid(screen)->saved);
    shown_grid(screen)->has_saved = true;
}

static void restore_cursor(struct screen *screen)
{
    const struct cursor *saved = &shown_grid(screen)->saved;
    screen->cursor = *saved;
    move_to(screen, saved->row, saved->column);
    screen->cursor.wrap_is_pending = saved->wrap_is_pending;
    forget_wrap_at_margin(screen, &screen->cursor);
}

static void switch_screens(struct screen *screen, unsigned mode, bool to_alternate)
{
    if (to_alternate == screen->modes.is_alternate)
        return;
    if (to_alternate && mode == 1049)
        save_cursor(screen);
    screen->modes.is_alternate = to_alternate;
    screen->switches++;
    screen->last_character = 0;
    for (unsigned i = 0; i < screen->rows && to_alternate; i++)
        row_erase(&screen->grids[1].rows[i], 0, screen->columns, screen->columns, screen->cursor.pen.background);
    if (!to_alternate && mode == 1049)
        restore_cursor(screen);
}

static void set_private_mode(struct screen *screen, unsigned mode, bool is_on)
{
    if (mode == 6) {
        screen->cursor.has_origin = is_on;
        move_to(screen, 0, 0);
    } else if (mode == 7) {
        screen->never_wraps = !is_on;
    } else if (mode == 69 && is_on) {
        screen->allows_side_margins = true;
    } else if (mode == 69) {
        screen->allows_side_margins = false;
        screen->margins.left = 0;
        screen->margins.right = screen->columns;
        forget_wrap_at_margin(screen, &screen->cursor);
    } else if (mode == 47 || mode == 1047 || mode == 1049) {
        switch_screens(screen, mode, is_on);
    } else if (mode == 1048) {
        (is_on ? save_cursor : restore_cursor)(screen);
    } else {
        modes_set(&screen->modes, mode, is_on);
    }
}

static void set_modes(struct screen *screen, const struct sequence *sequence)
{
    for (unsigned i = 0; i < sequence->count; i++) {
        if (sequence->leader)
            set_private_mode(screen, sequence->numbers[i], sequence->final == 'h');
        else if (sequence->numbers[i] == 4)
            screen->inserts = sequence->final == 'h';
    }
}

static void set_margins(struct screen *screen, const struct sequence *sequence, unsigned size, unsigned *start,
                        unsigned *end)
{
    unsigned first = sequence->numbers[0] ?: 1;
    unsigned last = MIN(sequence_number(sequence, 1) ?: size, size);
    if (first >= last)
        return;
    *start = first - 1;
    *end = last;
    move_to(screen, 0, 0);
}

static void reset_softly(struct screen *screen)
{
    screen->cursor = (struct cursor){ .row = screen->cursor.row, .column = screen->cursor.column };
    screen->margins = no_margins(screen);
    screen->inserts = screen->never_wraps = screen->allows_side_margins = false;
    screen->modes.has_application_keypad = false;
    modes_set(&screen->modes, 1, false);
    modes_set(&screen->modes, 25, true);
    shown_grid(screen)->saved = (struct cursor){ 0 };
    shown_grid(screen)->has_saved = false;
}

static void reset(struct screen *screen)
{
    reset_softly(screen);
    screen->modes = (struct screen_modes){ 0 };
    reset_softly(screen);
    move_to(screen, 0, 0);
    editor_reset(screen);
    history_clear(&screen->history);
    screen->switches++;
}

static void set_title(struct buf *title, struct slice text)
{
    buf_consume(title, title->len);
    buf_add(title, text.data, text.len);
}

static void use_title_stack(struct screen *screen, const struct sequence *sequence)
{
    if (sequence_number(sequence, 1) == 1)
        return; /* the icon's name */
    if (sequence->numbers[0] == 22 && screen->title_depth < TITLE_DEPTH)
        set_title(&screen->pushed_titles[screen->title_depth++], buf_slice(&screen->title));
    else if (sequence->numbers[0] == 23 && screen->title_depth > 0)
        set_title(&screen->title, buf_slice(&screen->pushed_titles[--screen->title_depth]));
}

void controls_run_byte(struct screen *screen, char byte)
{
    if (byte == '\r')
        return_carriage(screen);
    else if (byte == '\n' || byte == '\v' || byte == '\f')
        editor_line_feed(screen);
    else if (byte == '\b')
        edit(screen, 1, "D");
    else if (byte == '\t' && !screen->cursor.wrap_is_pending)
        edit(screen, 1, "I");
    else if (byte == '\016' || byte == '\017')
        screen->cursor.is_shifted = byte == '\016';
}

void controls_run_escape(struct screen *screen, struct slice body, struct buf *answers)
{
    char name = body.data[0];
    if (name == '(' || name == ')') {
        screen->cursor.draws_lines[name == ')'] = body.data[1] == '0';
    } else if (name == '7' || name == '8') {
        (name == '7' ? save_cursor : restore_cursor)(screen);
    } else if (name == '=' || name == '>') {
        screen->modes.has_application_keypad = name == '=';
    } else if (name == 'D' || name == 'E') {
        editor_line_feed(screen);
        if (name == 'E')
            return_carriage(screen);
    } else if (name == 'M') {
        editor_escape(screen, "M");
        screen->cursor.wrap_is_pending = false;
    } else if (name == 'H') {
        editor_escape(screen, "H");
    } else if (name == 'Z') {
        answer_identity(answers);
    } else if (name == 'c') {
        reset(screen);
    }
}

/* Those with neither a leader nor an intermediate. False if it is none of them. */
static bool run_plain_sequence(struct screen *screen, const struct sequence *sequence)
{
    unsigned first = sequence->numbers[0];
    char final = sequence->final;
    struct margins *margins = &screen->margins;
    if (final == 'm')
        style_apply(&screen->cursor.pen, sequence);
    else if (final == 'H' || final == 'f')
        move_to(screen, row_named(screen, first), column_named(screen, sequence_number(sequence, 1)));
    else if (final == 'G' || final == '`')
        move_to(screen, screen->cursor.row, column_named(screen, first));
    else if (final == 'd')
        move_to(screen, row_named(screen, first), screen->cursor.column);
    else if (final == 'J' && first == 3)
        history_clear(&screen->history);
    else if ((final == 'J' || final == 'K') && first == 0 && screen->cursor.wrap_is_pending)
        erase_after_full_row(screen, final == 'J' ? screen->rows : 0);
    else if (strchr("STg", final))
        editor_control(screen, first, (char[]){ final, '\0' });
    else if (strchr("@ABCDEFIJKLMPXZaejk", final))
        edit(screen, first, (char[]){ final, '\0' });
    else if (final == 'b')
        text_repeat(screen, first ?: 1);
    else if (final == 'h' || final == 'l')
        set_modes(screen, sequence);
    else if (final == 'r')
        set_margins(screen, sequence, screen->rows, &margins->top, &margins->bottom);
    else if (final == 's' && screen->allows_side_margins)
        set_margins(screen, sequence, screen->columns, &margins->left, &margins->right);
    else if (final == 's' || final == 'u')
        (final == 's' ? save_cursor : restore_cursor)(screen);
    else if (final == 't' && (first == 22 || first == 23))
        use_title_stack(screen, sequence);
    else
        return false;
    return true;
}

void controls_run_sequence(struct screen *screen, const struct sequence *sequence, struct buf *answers)
{
    unsigned first = sequence->numbers[0];
    if (!sequence->leader && !sequence->intermediate && run_plain_sequence(screen, sequence))
        return;
    if (sequence_is(sequence, "?h") || sequence_is(sequence, "?l"))
        set_modes(screen, sequence);
    else if (sequence_is(sequence, "?J") || sequence_is(sequence, "?K"))
        edit(screen, first, (char[]){ sequence->final, '\0' });
    else if (sequence_is(sequence, ">u") || sequence_is(sequence, "<u") || sequence_is(sequence, "=u"))
        modes_change_keyboard(&screen->modes, sequence);
    else if (sequence_is(sequence, ">m") && (first == 4 || first == 0))
        screen->modes.other_keys = sequence_number(sequence, 1);
    else if (sequence_is(sequence, ">n") && first == 4)
        screen->modes.other_keys = 0;
    else if (sequence_is(sequence, " q"))
        screen->modes.cursor_shape = first;
    else if (sequence_is(sequence, "!p"))
        reset_softly(screen);
    else
        answer_sequence(screen, sequence, answers);
}

void controls_run_command(struct screen *screen, struct slice body, struct buf *answers)
{
    if (!slice_take_prefix(&body, "0;") && !slice_take_prefix(&body, "2;"))
        answer_command(body, answers);
    else if (body.len <= MAX_TITLE_BYTES)
        set_title(&screen->title, body);
}
