/* What the fuzz targets share. docs/testing.md has the method. */
#pragma once

#include "base/alloc.h"
#include "base/buf.h"
#include "base/error.h"

/* Each target defines it. `input` ends where its memory does, so that ASan sees a read of one byte too many. */
void fuzz(struct slice input);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

__attribute__((noreturn)) void check_failed(const char *property, const char *file, int line);
#define CHECK(property) ((property) ? (void)0 : check_failed(#property, __FILE__, __LINE__))

/* The next byte as a number below `count`; 0 at the end of the input. */
unsigned take_choice(struct slice *in, unsigned count);
/* The text up to the next `separator`, cut short at a NUL. */
char *take_text(struct slice *in, char separator) __attribute__((returns_nonnull));
/* The next piece of a stream that arrives in pieces of at most `step` bytes, or at once if `step` is 0. */
struct slice take_piece(struct slice *in, size_t step);

/* Appends `text`, with the JSON fields for the digest and size of `described` in place of each "@". */
void add_described(struct buf *out, const char *text, struct slice described);

bool holds_text(struct slice bytes, const char *text);

/* Two connected sockets that never block. */
int open_pair(int *ret_other);
/* A file in memory, open at its start. */
int file_of(struct slice contents);
/* Appends all that such a file holds. */
void read_back(int fd, struct buf *out);
/* Checks that a failure left a message, clears it, and tells whether there was none. */
bool succeeded(int r, struct error *err);
