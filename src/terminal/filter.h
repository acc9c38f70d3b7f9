/*
 * Drops, from a command's output on its way to a terminal, the escape sequences that reach beyond the screen: the
 * clipboard, files, a printer, the window, and commands for the terminal or a multiplexer. No I/O.
 *
 * Terminals disagree on where a malformed sequence ends. So only whole, well-formed sequences and whole characters
 * are passed on, and the terminal is back in its ground state after each piece, except within a sixel image.
 */
#pragma once

#include "base/buf.h"

enum {
    TERMINAL_SEQUENCE_LIMIT = 8 << 10, /* a longer sequence is dropped, unless it is a sixel image */
};

enum terminal_filter_state {
    TERMINAL_GROUND,
    TERMINAL_CHARACTER, /* within a character of several bytes */
    TERMINAL_ESCAPE,
    TERMINAL_CONTROL,    /* after CSI */
    TERMINAL_STRING,     /* after OSC, DCS, APC, PM or SOS */
    TERMINAL_STRING_END, /* after an ESC in such a string */
    TERMINAL_SIXEL,
};

struct terminal_filter {
    /* Set before first use, to replay old output: also drops what makes a terminal type, ring or notify. */
    bool drops_questions;
    enum terminal_filter_state state;
    struct buf held; /* the sequence or character so far */
    bool is_spoiled; /* it is too long, or holds a byte that it must not */
    bool dropped_clipboard;
};

void terminal_filter_free(struct terminal_filter *filter);
/* Appends to `out` what may be shown of the next piece of output. */
void terminal_filter_feed(struct terminal_filter *filter, struct slice bytes, struct buf *out);
/* Whether a sequence of the caller's own may be written after the output so far. */
bool terminal_filter_is_between(const struct terminal_filter *filter);
/* At the end of the output. An unfinished sequence is dropped. */
void terminal_filter_finish(struct terminal_filter *filter, struct buf *out);
