/* The scrollback. A row that wrapped has no line ending, so a terminal of any width wraps the line anew. */
#include "terminal/screen/model.h"

static size_t offset_of(const struct history *history, uint64_t row)
{
    if (row == history->end)
        return history->bytes.len;
    return (size_t)(history->starts[row % SCREEN_SCROLLBACK_LINES] - history->bytes_dropped);
}

/* Waits until as much is unused as is used, so that no byte is moved more than once on average. */
static void compact(struct history *history)
{
    size_t unused = offset_of(history, history->first);
    if (unused < history->bytes.len - unused)
        return;
    buf_consume(&history->bytes, unused);
    history->bytes_dropped += unused;
}

void history_add(struct history *history, const struct row *row, unsigned columns)
{
    if (history->end - history->first == SCREEN_SCROLLBACK_LINES)
        history->first++;
    history->starts[history->end++ % SCREEN_SCROLLBACK_LINES] = history->bytes_dropped + history->bytes.len;
    row_encode(row, columns, &history->bytes);
    if (!row->is_wrapped)
        buf_add(&history->bytes, "\r\n", 2);
    while (history->bytes.len - offset_of(history, history->first) > SCREEN_SCROLLBACK_BYTES)
        history->first++;
    compact(history);
}

void history_clear(struct history *history)
{
    history->first = history->end;
    history->clears++;
    compact(history);
}

struct slice history_rows(const struct history *history, uint64_t first, uint64_t end)
{
    first = MAX(first, history->first);
    end = MIN(end, history->end);
    if (first >= end)
        return slice_of("");
    size_t start = offset_of(history, first);
    return (struct slice){ buf_str(&history->bytes) + start, offset_of(history, end) - start };
}
