/*
 * Text as it takes up a terminal's cells. All of it may be a sandbox's, so whatever could steer the terminal, has no
 * width of its own or is missing from the locale is spelled out as \xNN or \uNNNN. Results are the caller's to free.
 */
#pragma once

#include "base/strv.h"

enum cut {
    CUT_END,
    CUT_START, /* for a host, whose end says who owns it */
};

int cells_width(const char *text);
/* At most `width` cells. An ellipsis stands where something was cut. */
char *cells_fit(const char *text, int width, enum cut cut) __attribute__((returns_nonnull));
/* Appends lines of at most `width` cells, or of one character, that hold all of `text`. They break at a space if they can. */
void cells_wrap(const char *text, int width, struct strv *lines);
