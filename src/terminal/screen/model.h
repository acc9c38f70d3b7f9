/*
 * The inside of a screen.
 *
 * libvterm's state layer works out what the editing functions do: moving, tabs, erasing, inserting, deleting, scrolling.
 * The cells, the pen and the modes are kept here, since libvterm 0.1 has no faint text, forgets which lines wrapped,
 * cuts lines on a resize, and does not tell its margins or its saved cursor. It never sees the job's bytes, only
 * sequences that editor.c writes from checked numbers.
 */
#pragma once

#include <vterm.h>

#include "terminal/filter.h"
#include "terminal/screen.h"
#include "terminal/sequence.h"

#define ESC "\033"
#define CSI ESC "["
#define PLAIN_STYLE CSI "0m" ESC "(B" ESC ")B\017"

enum {
    CELL_BYTES = 15,
    TITLE_DEPTH = 8,
};

/* A colour is zero for the default, or one of these with its value in the low 24 bits. */
enum {
    COLOR_BASIC = 1 << 24, /* the first 16, as chosen by SGR 30 to 37 and 90 to 97, which bold may brighten */
    COLOR_INDEXED = 2 << 24,
    COLOR_RGB = 3 << 24,
    COLOR_VALUE = COLOR_BASIC - 1,
};

struct style {
    uint32_t foreground, background, underline_color;
    uint16_t attributes;
    uint16_t underline; /* as in SGR 4:N */
};

struct cell {
    char text[CELL_BYTES]; /* a character and its combining marks, padded with NULs */
    uint8_t width;         /* zero for the right half of a wide character */
    struct style style;
};

struct row {
    struct cell *cells;
    unsigned used; /* the cells from here on are not set, and stand for blanks with the background `fill` */
    uint32_t fill;
    bool is_wrapped; /* its text goes on in the next row */
};

/* What ESC 7 saves. */
struct cursor {
    unsigned row, column;
    bool wrap_is_pending; /* the last column was just written */
    bool has_origin;      /* places count from the margins */
    bool is_shifted;      /* to the second character set */
    bool draws_lines[2];  /* the character set is DEC's graphics */
    struct style pen;
};

struct grid {
    struct row *rows;
    struct cursor saved;
    bool has_saved;
};

/* The bottom and the right one are just outside. */
struct margins {
    unsigned top, bottom, left, right;
};

/* The rows that have scrolled off, as the bytes that draw them. Rows and bytes are numbered from the job's start. */
struct history {
    struct buf bytes;
    uint64_t bytes_dropped;
    uint64_t first, end;
    uint64_t starts[SCREEN_SCROLLBACK_LINES];
    uint64_t clears;
};

struct screen {
    unsigned rows, columns;
    struct grid grids[2]; /* the primary one and the alternate one */
    struct cursor cursor;
    struct margins margins;
    struct screen_modes modes;
    bool inserts, never_wraps, allows_side_margins;
    uint32_t last_character; /* if text was the last thing to move the cursor */
    uint64_t switches;       /* counts what may have changed the primary screen while a viewer showed the other */
    struct history history;
    struct buf title, pushed_titles[TITLE_DEPTH];
    unsigned title_depth;

    struct terminal_filter filter;
    struct buf filtered;
    VTerm *editor;
    struct margins editor_margins;
    bool edit_keeps_rows; /* rows that the running edit scrolls off go to the history */
};

static inline struct grid *shown_grid(struct screen *screen)
{
    return &screen->grids[screen->modes.is_alternate];
}

static inline struct margins no_margins(const struct screen *screen)
{
    return (struct margins){ .bottom = screen->rows, .right = screen->columns };
}

static inline bool has_side_margins(const struct screen *screen)
{
    return screen->margins.left > 0 || screen->margins.right < screen->columns;
}

static inline bool has_margins(const struct screen *screen)
{
    return screen->margins.top > 0 || screen->margins.bottom < screen->rows || has_side_margins(screen);
}

/* style.c */
static inline bool style_equal(const struct style *a, const struct style *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}
void style_apply(struct style *style, const struct sequence *sgr);
/* Appends the SGR that sets exactly this style. */
void style_encode(const struct style *style, struct buf *out);

/* row.c */
struct row row_new(unsigned columns);
/* The cells from `start` to before `end`, ready to be overwritten. A wide character that is cut becomes blanks. */
struct cell *row_open(struct row *row, unsigned start, unsigned end);
void row_erase(struct row *row, unsigned start, unsigned end, unsigned columns, uint32_t background);
/* Moves the cells between `start` and `end` to the left, or to the right if `count` is negative. */
void row_shift(struct row *row, unsigned start, unsigned end, int count, uint32_t background);
void row_copy(struct row *to, struct row *from, unsigned start, unsigned end);
/* Without trailing blanks, unless the text goes on in the next row. */
unsigned row_length(const struct row *row);
/* Appends what draws the row, from and back to the plain style. Returns the columns that this covers. */
unsigned row_encode(const struct row *row, unsigned columns, struct buf *out);
/* Up to the last row that shows anything. */
unsigned grid_height(const struct grid *grid, unsigned rows);

/* history.c */
void history_add(struct history *history, const struct row *row, unsigned columns);
void history_clear(struct history *history);
/* The rows from `first` to before `end`, as far as they are kept. Each ends with CR LF, unless it wrapped. */
struct slice history_rows(const struct history *history, uint64_t first, uint64_t end);

/* editor.c */
void editor_start(struct screen *screen);
void editor_reset(struct screen *screen);
void editor_resize(struct screen *screen);
/* These run ESC `name`, and CSI `count` `name`. */
void editor_escape(struct screen *screen, const char *name);
void editor_control(struct screen *screen, unsigned count, const char *name);
void editor_line_feed(struct screen *screen);

/* text.c */
void text_put_ascii(struct screen *screen, struct slice text);
void text_put(struct screen *screen, uint32_t character);
void text_repeat(struct screen *screen, unsigned count);
/* The column of the character that the cursor has just passed, if there is one. */
bool text_find_last(struct screen *screen, unsigned *ret_column);
/* Appends the bytes that give this cell with the cursor's pen and character set. False if there are none. */
bool text_encode_again(const struct cursor *cursor, const struct cell *cell, struct buf *out);

/* controls.c */
void controls_run_byte(struct screen *screen, char byte);
void controls_run_escape(struct screen *screen, struct slice body, struct buf *answers);
void controls_run_sequence(struct screen *screen, const struct sequence *sequence, struct buf *answers);
void controls_run_command(struct screen *screen, struct slice body, struct buf *answers);

/* modes.c */
void modes_set(struct screen_modes *modes, unsigned number, bool is_on);
/* False if the mode is not one of those that are followed. */
bool modes_get(const struct screen_modes *modes, unsigned number, bool *ret_is_on);
void modes_change_keyboard(struct screen_modes *modes, const struct sequence *sequence);
/* Turns off those by which a terminal types without its user. */
void modes_drop_reports(struct screen_modes *modes);
/* These append what changes a terminal from `shown` to `wanted`, and update `shown`. */
void modes_paint_keyboard(struct screen_keyboard *shown, const struct screen_keyboard *wanted, struct buf *out);
void modes_paint(struct screen_modes *shown, const struct screen_modes *wanted, struct buf *out);

/* answers.c */
void answer_identity(struct buf *answers);
void answer_sequence(const struct screen *screen, const struct sequence *sequence, struct buf *answers);
void answer_command(struct slice body, struct buf *answers);

/* resize.c */
void grid_free(struct grid *grid, unsigned rows);
unsigned bounded_rows(unsigned rows);
unsigned bounded_columns(unsigned columns);

/* resume.c */
/* Appends what gives a terminal with these margins and the plain style this cursor, which is in `row`. */
void resume_cursor(const struct cursor *cursor, const struct row *row, struct margins margins, struct buf *out);
/* The margins, the saved cursor and the cursor. */
void resume_drawing(struct screen *screen, struct screen_view *view, struct buf *out);
/* What must come last: the modes that would disturb the paint, and the unfinished sequence. */
void resume_output(struct screen *screen, struct buf *out);
