/* Writes a line of the screen from left to right. All text goes through top/cells.h. */
#pragma once

#include "top/cells.h"

enum style {
    STYLE_PLAIN,
    STYLE_STRONG,
    STYLE_FAINT,
    STYLE_HEADING,
    STYLE_GOOD,
    STYLE_BAD,
    STYLE_NOTABLE,
};

struct pen {
    int x, y;
    bool is_selected;
};

/* Without this call, or under NO_COLOR, styles are only bold and reverse. */
void pen_prepare_colors(void);

/* Blanks line `y`, and starts after its margin. That has a mark if the line is selected. */
struct pen pen_start(int y, bool is_selected);
/* The cells that are left before the right margin. */
int pen_room(const struct pen *pen);
/* Takes as many cells as the text needs, up to the margin. */
void pen_write(struct pen *pen, enum style style, const char *format, ...) PRINTF_LIKE(3);

struct field {
    int width;
    enum cut cut;
    bool is_number; /* it ends at the right */
};

/* Takes the field's width and a gap. A field of no width is left out. */
void pen_field(struct pen *pen, struct field field, enum style style, const char *text);
/* Puts a character in the right margin. */
void pen_mark_margin(int y, char mark);
