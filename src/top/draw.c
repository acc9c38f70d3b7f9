#include "top/draw.h"

#include <curses.h>

#include "base/alloc.h"
#include "top/board.h"
#include "top/dialog.h"
#include "top/feeds.h"
#include "top/rows.h"

enum {
    LINES_FOR_FRAME = 6,   /* with fewer, there is no title and no line of keys */
    LINES_FOR_NETWORK = 9, /* between those two */
};

struct region {
    int top, height;
};

static const char *plural(json_int_t count, const char *ending)
{
    return count == 1 ? "" : ending;
}

static void draw_title(void)
{
    json_int_t count = (json_int_t)json_array_size(board.sandboxes), running = 0;
    json_int_t waiting = (json_int_t)json_array_size(board.panes[PANE_REQUESTS].rows);
    JSON_EACH(sandbox, board.sandboxes)
        running += is_running(sandbox);
    struct pen pen = pen_start(0, false);
    pen_write(&pen, STYLE_STRONG, "kitbox top");
    if (board.sandboxes)
        pen_write(&pen, STYLE_PLAIN, "   %lld sandbox%s, %lld running", count, plural(count, "es"), running);
    if (waiting > 0)
        pen_write(&pen, STYLE_NOTABLE, "   %lld request%s", waiting, plural(waiting, "s"));
    if (board.warning_count > 0)
        pen_write(&pen, STYLE_NOTABLE, "   %lld warning%s (w)", board.warning_count, plural(board.warning_count, "s"));
}

static void draw_keys(int y)
{
    static const char *const keys[PANE_COUNT][7][2] = {
        [PANE_SANDBOXES] = { { "?", "help" },
                             { "q", "quit" },
                             { "Enter", "attach" },
                             { "s", "shell" },
                             { "d", "diff" },
                             { "z", "stop" },
                             { "Tab", "requests" } },
        [PANE_REQUESTS] = { { "?", "help" },
                            { "q", "quit" },
                            { "a", "allow" },
                            { "x", "dismiss" },
                            { "Tab", "sandboxes" } },
    };
    struct pen pen = pen_start(y, false);
    TABLE_EACH(key, keys[board.focus]) {
        if (!(*key)[0] || (int)(strlen((*key)[0]) + strlen((*key)[1])) >= pen_room(&pen))
            return;
        pen_write(&pen, STYLE_HEADING, "%s ", (*key)[0]);
        pen_write(&pen, STYLE_PLAIN, "%s", (*key)[1]);
        pen.x += 3;
    }
}

/* Draws above line `end`, and returns the first line that it has taken. */
static int draw_message(int end, int most_lines)
{
    AUTO_FREE char *problem = feeds_problem();
    const char *text = board.message ?: problem;
    AUTO_STRV struct strv lines = { 0 };
    struct pen pen = pen_start(end - 1, false);
    cells_wrap(text ?: "", pen_room(&pen), &lines);
    int count = MIN((int)lines.len, most_lines);
    for (int i = 0; i < count; i++) {
        pen = pen_start(end - count + i, false);
        pen_write(&pen, board.message && !board.message_is_error ? STYLE_NOTABLE : STYLE_BAD, "%s", lines.items[i]);
    }
    return end - count;
}

static void scroll_to_selection(struct pane *pane)
{
    size_t count = json_array_size(pane->rows);
    if (pane->selected && pane->place >= pane->first + pane->height)
        pane->first = pane->place + 1 - pane->height;
    if (pane->selected)
        pane->first = MIN(pane->first, pane->place);
    pane->first = MIN(pane->first, count - MIN(count, pane->height));
}

static void draw_pane(enum pane_id id, struct region region, void (*write_row)(struct pen *pen, const json_t *row))
{
    struct pane *pane = &board.panes[id];
    if (region.height > 1) {
        struct pen pen = pen_start(region.top++, false);
        write_row(&pen, NULL);
        region.height--;
    }
    pane->height = (size_t)MAX(region.height, 0);
    if (pane->height == 0)
        return;
    scroll_to_selection(pane);
    size_t end = MIN(pane->first + pane->height, json_array_size(pane->rows));
    for (size_t i = pane->first; i < end; i++) {
        const json_t *row = json_array_get(pane->rows, i);
        struct pen pen = pen_start(region.top + (int)(i - pane->first), row == board_selection());
        write_row(&pen, row);
    }
    if (pane->first > 0)
        pen_mark_margin(region.top, '^');
    if (end < json_array_size(pane->rows))
        pen_mark_margin(region.top + region.height - 1, 'v');
}

static void draw_decisions(struct region region)
{
    for (int i = 0; i < region.height && i <= (int)json_array_size(board.decisions); i++) {
        struct pen pen = pen_start(region.top + i, false);
        rows_write_decision(&pen, i == 0 ? NULL : json_array_get(board.decisions, (size_t)i - 1));
    }
}

/* The lines for a pane's rows and headings. */
static int wanted_height(enum pane_id id)
{
    return (int)json_array_size(board.panes[id].rows) + 1;
}

/* Requests get up to a third. Decisions get a quarter, and whatever the sandboxes leave. */
static void draw_tables(struct region body)
{
    bool is_roomy = body.height >= LINES_FOR_NETWORK;
    int gap = body.height >= 2 * LINES_FOR_NETWORK - 2;
    int requests = wanted_height(PANE_REQUESTS) > 1 ? MIN(wanted_height(PANE_REQUESTS), MAX(body.height / 3, 2)) : 0;
    if (body.height < 4)
        requests = board.focus == PANE_REQUESTS ? body.height : 0;
    int below = (requests > 0 ? requests + gap : 0) + (is_roomy ? body.height / 4 + gap : 0);
    int sandboxes = MIN(MAX(wanted_height(PANE_SANDBOXES), 2), body.height - below);

    int y = body.top;
    draw_pane(PANE_SANDBOXES, (struct region){ y, sandboxes }, rows_write_sandbox);
    if (board.sandboxes && json_array_size(board.sandboxes) == 0 && sandboxes > 1) {
        struct pen pen = pen_start(y + 1, false);
        pen_write(&pen, STYLE_FAINT, "There is none yet. 'kitbox run' makes one.");
    }
    y += sandboxes + gap;
    draw_pane(PANE_REQUESTS, (struct region){ y, requests }, rows_write_request);
    y += requests > 0 ? requests + gap : 0;
    if (body.top + body.height - y > 1)
        draw_decisions((struct region){ y, body.top + body.height - y });
}

void draw_board(void)
{
    erase();
    rows_measure();
    bool has_frame = LINES >= LINES_FOR_FRAME;
    int top = has_frame ? 1 + (LINES > 2 * LINES_FOR_NETWORK) : 0;
    int end = LINES - has_frame;
    if (has_frame) {
        draw_title();
        draw_keys(end);
    }
    /* A line is kept for a message, so that the tables do not jump when one comes. */
    int message_top = draw_message(end, MAX(LINES / 3, 1));
    end = MIN(message_top, end - has_frame);
    draw_tables((struct region){ top, end - top });
    dialog_draw();
    refresh();
}
