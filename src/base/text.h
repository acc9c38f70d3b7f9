/* Text in its forms for people and for URLs. All results are the caller's to free. */
#pragma once

#include <time.h>

#include "base/buf.h"

/*
 * `text` with everything that could steer a terminal or reorder a line spelled out as \xNN or \uNNNN: control
 * characters, bytes that are not UTF-8, and invisible or bidirectional marks.
 */
char *text_printable(const char *text) __attribute__((returns_nonnull));
/* The same, but newlines and tabs stay. */
char *text_printable_lines(const char *text) __attribute__((returns_nonnull));

/* Takes one well-formed UTF-8 character. */
bool text_take_utf8(struct slice *in, uint32_t *ret);
bool text_is_utf8(struct slice text);

/* As one word of a command that the user may paste: in quotes, if it needs them. */
char *text_for_shell(const char *text) __attribute__((returns_nonnull));

char *text_hex(const void *bytes, size_t len) __attribute__((returns_nonnull));
/* `bytes` bytes from the kernel's generator, as hex. */
char *text_random_hex(size_t bytes) __attribute__((returns_nonnull));
/* "12.3 MB" */
char *text_size(uint64_t bytes) __attribute__((returns_nonnull));
/* "2026-01-31T12:00:00Z" */
char *text_utc(time_t when) __attribute__((returns_nonnull));

/* Appends `text` with each %XX decoded. With `plus_is_space`, as in a form, so is each "+". */
void text_percent_decode(struct slice text, bool plus_is_space, struct buf *out);
