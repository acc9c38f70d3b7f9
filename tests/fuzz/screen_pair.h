/* A second screen as the real terminal of a viewer. For fuzz_screen.c and tests/unit/test_screen_random.c. */
#pragma once

#include "terminal/screen/model.h"

static inline void show(struct screen *terminal, struct slice bytes)
{
    AUTO_BUF struct buf answers = { 0 };
    screen_feed(terminal, bytes, &answers);
}

static inline void paint_on(struct screen *job, struct screen_view *view, struct screen *terminal, bool resumes)
{
    AUTO_BUF struct buf paint = { 0 };
    screen_paint(job, view, terminal->rows, terminal->columns, resumes, &paint);
    show(terminal, buf_slice(&paint));
}

static inline struct cell cell_at(const struct row *row, unsigned column)
{
    return column < row->used ? row->cells[column] : (struct cell){ " ", 1, { .background = row->fill } };
}

static inline bool same_cells(const struct screen *a, const struct screen *b, unsigned grid)
{
    for (unsigned row = 0; row < a->rows; row++) {
        for (unsigned column = 0; column < a->columns; column++) {
            struct cell ours = cell_at(&a->grids[grid].rows[row], column);
            struct cell theirs = cell_at(&b->grids[grid].rows[row], column);
            if (memcmp(&ours, &theirs, sizeof ours) != 0)
                return false;
        }
    }
    return true;
}

static inline bool same_cursors(const struct cursor *a, const struct cursor *b)
{
    return a->row == b->row && a->column == b->column && a->wrap_is_pending == b->wrap_is_pending &&
           a->has_origin == b->has_origin && a->is_shifted == b->is_shifted && a->draws_lines[0] == b->draws_lines[0] &&
           a->draws_lines[1] == b->draws_lines[1] && style_equal(&a->pen, &b->pen);
}

static inline bool same_modes(const struct screen_modes *a, const struct screen_modes *b)
{
    return a->switched == b->switched && a->mouse == b->mouse && a->mouse_encoding == b->mouse_encoding &&
           a->other_keys == b->other_keys && a->cursor_shape == b->cursor_shape && a->is_alternate == b->is_alternate &&
           a->has_application_keypad == b->has_application_keypad &&
           memcmp(a->keyboards, b->keyboards, sizeof a->keyboards) == 0;
}

/* What a terminal that is in step has wrong, or null. */
static inline const char *difference(const struct screen *job, const struct screen *terminal)
{
    if (!same_modes(&job->modes, &terminal->modes) || job->inserts != terminal->inserts ||
        job->never_wraps != terminal->never_wraps)
        return "the modes";
    if (!same_cells(job, terminal, 0) || !same_cells(job, terminal, job->modes.is_alternate))
        return "the cells";
    if (!same_cursors(&job->cursor, &terminal->cursor))
        return "the cursor";
    if (memcmp(&job->margins, &terminal->margins, sizeof job->margins) != 0)
        return "the margins";
    if (!slice_equal(buf_slice(&job->title), buf_slice(&terminal->title)))
        return "the title";
    return NULL;
}
