/* What a pull shows on standard error: one line, and on a terminal a bar for each layer under way. */
#pragma once

#include "base/defs.h"

struct progress {
    bool bars;
    size_t lines; /* now on the screen */
};

struct progress_bar {
    const char *digest;
    uint64_t done, total;
};

void progress_start(struct progress *progress, const char *verb, const char *origin, size_t layers, uint64_t bytes);
/* Replaces the bars on the screen. With none, it wipes them. */
void progress_draw(struct progress *progress, const struct progress_bar *bars, size_t count);
