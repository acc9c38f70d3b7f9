/*
 * A terminal in memory, which follows a job's output so that real terminals can be shown it later. No I/O.
 *
 * A real terminal is either in step, and gets the job's own bytes, or is painted from time to time. It can go from the one
 * to the other at any byte of the output.
 */
#pragma once

#include "base/buf.h"

struct screen;

enum {
    SCREEN_MAX_ROWS = 500,
    SCREEN_MAX_COLUMNS = 1000,
    SCREEN_SCROLLBACK_LINES = 10000,
    SCREEN_SCROLLBACK_BYTES = 4 << 20,
    SCREEN_KEYBOARD_DEPTH = 8,
};

/* The flags of kitty's keyboard protocol. `flags[depth]` are in force, and `flags[0]` are what was never pushed. */
struct screen_keyboard {
    uint8_t depth;
    uint8_t flags[SCREEN_KEYBOARD_DEPTH + 1];
};

/* All zeros in a terminal that no program has changed. */
struct screen_modes {
    uint32_t switched; /* a bit for each mode that is not as it starts */
    unsigned mouse, mouse_encoding, other_keys, cursor_shape;
    bool has_application_keypad;
    bool is_alternate;
    struct screen_keyboard keyboards[2]; /* of the primary screen and the alternate one */
};

/* What one real terminal shows. All zeros is one with a shell's prompt, which has seen nothing of the job. */
struct screen_view {
    uint64_t lines_seen; /* of those that have scrolled off the screen */
    uint64_t clears_seen, switches_seen, title_seen;
    bool is_marked; /* it has had the job's own bytes since its last paint */
    bool has_margins, has_saved_origin;
    unsigned rows, columns;
    unsigned primary_row; /* how far the cursor is below the job's first row, on the primary screen */
    uint64_t cursor;      /* where the last paint left it */
    struct screen_modes modes;
    uint64_t row_hashes[SCREEN_MAX_ROWS];
};

/* Any size is taken, and held to the limits. A size of zero means 24 rows, or 80 columns. */
struct screen *screen_new(unsigned rows, unsigned columns);
void screen_free(struct screen *screen);

/* Takes the next piece of output, unfiltered. What a terminal would answer to its questions is appended to `answers`. */
void screen_feed(struct screen *screen, struct slice output, struct buf *answers);
void screen_resize(struct screen *screen, unsigned rows, unsigned columns);

/* Notes that this terminal has been in step until now. It may stand within an escape sequence. */
void screen_mark(const struct screen *screen, struct screen_view *view);
/*
 * Appends what brings a terminal of that size up to date: scrollback that it lacks, the screen, the cursor and the modes.
 * With `resumes`, the size is the screen's, and afterwards the terminal is in step. Without, nothing is appended
 * for a terminal that is up to date.
 */
void screen_paint(struct screen *screen, struct screen_view *view, unsigned rows, unsigned columns, bool resumes,
                  struct buf *out);
/* Appends the scrollback and the screen as lines with their colours, for a job that has ended. */
void screen_transcribe(struct screen *screen, struct buf *out);
