#include "top/pen.h"

#include <curses.h>

#include "base/alloc.h"
#include "base/env.h"

enum {
    LEFT_MARGIN = 2,
    RIGHT_MARGIN = 1,
};

static const struct {
    attr_t attributes;
    short color; /* -1 is the terminal's own */
} styles[] = {
    [STYLE_PLAIN] = { A_NORMAL, -1 },
    [STYLE_STRONG] = { A_BOLD, -1 },
    [STYLE_FAINT] = { A_DIM, -1 },
    [STYLE_HEADING] = { A_BOLD, COLOR_CYAN },
    [STYLE_GOOD] = { A_NORMAL, COLOR_GREEN },
    [STYLE_BAD] = { A_BOLD, COLOR_RED },
    [STYLE_NOTABLE] = { A_BOLD, COLOR_YELLOW },
};

static bool is_colored;

void pen_prepare_colors(void)
{
    is_colored = !env_nonempty(ENV_NO_COLOR) && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (short style = 1; is_colored && style < (short)ARRAY_LEN(styles); style++)
        init_pair(style, styles[style].color, -1);
}

static void put(const struct pen *pen, int x, enum style style, const char *safe)
{
    if (pen->is_selected)
        attr_set(A_REVERSE, 0, NULL);
    else
        attr_set(styles[style].attributes, (short)(is_colored && styles[style].color >= 0 ? style : 0), NULL);
    mvaddstr(pen->y, x, safe);
}

struct pen pen_start(int y, bool is_selected)
{
    struct pen pen = { .x = LEFT_MARGIN, .y = y, .is_selected = is_selected };
    AUTO_FREE char *blank = xasprintf("%-*s", COLS, is_selected ? ">" : "");
    put(&pen, 0, STYLE_PLAIN, blank);
    return pen;
}

int pen_room(const struct pen *pen)
{
    return MAX(COLS - RIGHT_MARGIN - pen->x, 0);
}

void pen_write(struct pen *pen, enum style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    AUTO_FREE char *fitted = cells_fit(text, pen_room(pen), CUT_END);
    put(pen, pen->x, style, fitted);
    pen->x += cells_width(fitted);
}

void pen_field(struct pen *pen, struct field field, enum style style, const char *text)
{
    int width = MIN(field.width, pen_room(pen));
    if (width <= 0)
        return;
    AUTO_FREE char *fitted = cells_fit(text, width, field.cut);
    put(pen, field.is_number ? pen->x + width - cells_width(fitted) : pen->x, style, fitted);
    pen->x += width + 1;
}

void pen_mark_margin(int y, char mark)
{
    put(&(struct pen){ .y = y }, COLS - 1, STYLE_HEADING, (const char[]){ mark, '\0' });
}
