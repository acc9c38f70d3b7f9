/* Cuts the output into text and sequences. It is filtered first, as for a real terminal, so each sequence is whole. */
#include "base/alloc.h"
#include "base/text.h"
#include "terminal/screen/model.h"

enum {
    PIECE_BYTES = 16 << 10,
    REPLACEMENT_CHARACTER = 0xfffd,
};

struct screen *screen_new(unsigned rows, unsigned columns)
{
    struct screen *screen = xcalloc(1, sizeof *screen);
    screen->rows = bounded_rows(rows);
    screen->columns = bounded_columns(columns);
    screen->margins = no_margins(screen);
    TABLE_EACH(grid, screen->grids) {
        grid->rows = xcalloc(screen->rows, sizeof *grid->rows);
        for (unsigned i = 0; i < screen->rows; i++)
            grid->rows[i] = row_new(screen->columns);
    }
    editor_start(screen);
    return screen;
}

void screen_free(struct screen *screen)
{
    if (!screen)
        return;
    vterm_free(screen->editor);
    TABLE_EACH(grid, screen->grids)
        grid_free(grid, screen->rows);
    TABLE_EACH(title, screen->pushed_titles)
        buf_free(title);
    buf_free(&screen->title);
    buf_free(&screen->history.bytes);
    buf_free(&screen->filtered);
    terminal_filter_free(&screen->filter);
    free(screen);
}

static struct slice take(struct slice *in, size_t len)
{
    struct slice taken = { 0 };
    slice_take(in, MIN(len, in->len), &taken);
    return taken;
}

static size_t count_between(struct slice in, char first, char last)
{
    size_t count = 0;
    while (count < in.len && in.data[count] >= first && in.data[count] <= last)
        count++;
    return count;
}

/* A string's terminator is left, and then has no effect. */
static struct slice take_string(struct slice *in)
{
    size_t len = 0;
    while (len < in->len && in->data[len] != '\a' && in->data[len] != '\033')
        len++;
    return take(in, len);
}

static void run_sequence(struct screen *screen, struct slice *in, struct buf *answers)
{
    struct sequence sequence;
    if (slice_take_prefix(in, "[")) {
        if (sequence_parse(take(in, count_between(*in, ' ', '?') + 1), &sequence))
            controls_run_sequence(screen, &sequence, answers);
    } else if (slice_take_prefix(in, "]")) {
        controls_run_command(screen, take_string(in), answers);
    } else if (slice_take_prefix(in, "P")) {
        take_string(in); /* an image */
    } else {
        controls_run_escape(screen, take(in, count_between(*in, ' ', '/') + 1), answers);
    }
}

static void run(struct screen *screen, struct slice in, struct buf *answers)
{
    while (in.len > 0) {
        uint8_t byte = (uint8_t)in.data[0];
        uint32_t character;
        if (byte >= ' ' && byte <= '~') {
            text_put_ascii(screen, take(&in, count_between(in, ' ', '~')));
        } else if (byte >= 0x80 && text_take_utf8(&in, &character)) {
            text_put(screen, character);
        } else {
            take(&in, 1);
            if (byte == '\033')
                run_sequence(screen, &in, answers);
            else if (byte >= 0x80)
                text_put(screen, REPLACEMENT_CHARACTER);
            else
                controls_run_byte(screen, (char)byte);
        }
    }
}

void screen_feed(struct screen *screen, struct slice output, struct buf *answers)
{
    while (output.len > 0) {
        bool was_in_image = !terminal_filter_is_between(&screen->filter);
        terminal_filter_feed(&screen->filter, take(&output, PIECE_BYTES), &screen->filtered);
        struct slice filtered = buf_slice(&screen->filtered);
        if (was_in_image)
            take_string(&filtered);
        run(screen, filtered, answers);
        buf_consume(&screen->filtered, screen->filtered.len);
    }
}
