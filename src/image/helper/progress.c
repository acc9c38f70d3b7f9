#include "image/helper/progress.h"

#include <sys/ioctl.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/env.h"
#include "base/error.h"
#include "base/fs.h"
#include "base/text.h"

enum {
    BAR_CELLS = 30,
    DEFAULT_COLUMNS = 80,
};

void progress_start(struct progress *progress, const char *verb, const char *origin, size_t layers, uint64_t bytes)
{
    AUTO_FREE char *size = text_size(bytes);
    notice("%s %s (%zu layer%s, %s)", verb, origin, layers, layers == 1 ? "" : "s", size);
    progress->bars = isatty(STDERR_FILENO) && !streq(env_get(ENV_TERM), "dumb");
}

static char *format_bar(const struct progress_bar *bar)
{
    char cells[BAR_CELLS + 1] = "";
    double share = bar->done < bar->total ? (double)bar->done / (double)bar->total : 1;
    memset(cells, '=', (size_t)(share * BAR_CELLS));
    AUTO_FREE char *done = text_size(bar->done), *total = text_size(bar->total);
    return xasprintf("  %.12s [%-*s] %s / %s", digest_hex(bar->digest), BAR_CELLS, cells, done, total);
}

void progress_draw(struct progress *progress, const struct progress_bar *bars, size_t count)
{
    if (!progress->bars)
        return;
    /* A line that wrapped would spoil the count of lines to go back up. */
    struct winsize window = { 0 };
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    int columns = (window.ws_col ?: DEFAULT_COLUMNS) - 1;

    AUTO_BUF struct buf frame = { 0 };
    if (progress->lines > 0)
        buf_printf(&frame, "\033[%zuA\r\033[J", progress->lines);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *line = format_bar(&bars[i]);
        buf_printf(&frame, "%.*s\n", columns, line);
    }
    write_all(STDERR_FILENO, frame.data, frame.len);
    progress->lines = count;
}
