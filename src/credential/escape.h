/* The escapes of JSON, C, URLs and HTML, read one character at a time. No I/O. */
#pragma once

#include "base/slice.h"

enum {
    ESCAPE_MAX_BYTES = 16, /* of one character, however often it was escaped */
};

/* The first `len` bytes of a text, read as one character. */
struct reading {
    unsigned char c;
    size_t len;
};

enum escape_step {
    ESCAPE_NONE,
    ESCAPE_READ,
    ESCAPE_CUT, /* the text ends in what may be an escape */
};

static inline bool escape_starts_with(unsigned char c)
{
    return c == '\\' || c == '%' || c == '&';
}

/*
 * If `reading` is a character that starts an escape, extends it over the rest of that escape. Repeating this undoes
 * several layers: "%252F" reads as "%", then as "%" again with three bytes, and then as "/".
 */
enum escape_step escape_extend(struct slice text, struct reading *reading);
