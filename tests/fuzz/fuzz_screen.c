/* Input: rows and columns, then steps that end with 0xff. A step is its kind, and then output or a size. */
#include "fuzz.h"
#include "screen_pair.h"

enum step {
    FEED,
    RESIZE,
    PAINT,
    RESUME,
    MARK,
    STEP_KINDS
};

static unsigned take_size(struct slice *in)
{
    unsigned size = take_choice(in, 256);
    return size == 254 ? 100000 : size % 32;
}

/* Our own sequences are whole and harmless, so the viewer's filter passes them all. */
static void check_passes_filter(struct slice bytes)
{
    CLEANUP(terminal_filter_free) struct terminal_filter filter = { 0 };
    AUTO_BUF struct buf kept = { 0 };
    slice_take_prefix(&bytes, "\030");
    terminal_filter_feed(&filter, bytes, &kept);
    CHECK(slice_equal(bytes, buf_slice(&kept)));
}

static void check_paint(struct screen *job, struct screen_view *view, unsigned rows, unsigned columns)
{
    AUTO_BUF struct buf first = { 0 }, second = { 0 };
    screen_paint(job, view, rows, columns, false, &first);
    check_passes_filter(buf_slice(&first));
    screen_paint(job, view, rows, columns, false, &second);
    CHECK(second.len == 0);
}

static void check_new_viewer(struct screen *job)
{
    struct screen *terminal = screen_new(job->rows, job->columns);
    paint_on(job, &(struct screen_view){ 0 }, terminal, true);
    CHECK(!difference(job, terminal));
    screen_free(terminal);
}

void fuzz(struct slice input)
{
    unsigned rows = take_size(&input);
    struct screen *job = screen_new(rows, take_size(&input));
    struct screen_view view = { 0 };
    AUTO_BUF struct buf out = { 0 };
    struct slice step;
    for (unsigned count = 0; count < 32 && slice_take_field(&input, '\xff', &step); count++) {
        enum step kind = take_choice(&step, STEP_KINDS);
        rows = kind == RESIZE || kind == PAINT ? take_size(&step) : 0;
        if (kind == FEED)
            screen_feed(job, step, &out);
        else if (kind == RESIZE)
            screen_resize(job, rows, take_size(&step));
        else if (kind == PAINT)
            check_paint(job, &view, rows, take_size(&step));
        else if (kind == RESUME)
            screen_paint(job, &view, job->rows, job->columns, true, &out);
        else
            screen_mark(job, &view);
        buf_consume(&out, out.len);
    }
    check_new_viewer(job);
    screen_transcribe(job, &out);
    check_passes_filter(buf_slice(&out));
    screen_free(job);
}
