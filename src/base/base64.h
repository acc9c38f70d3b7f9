/* Base 64 with the standard alphabet (RFC 4648 section 4). */
#pragma once

#include "base/buf.h"

char *base64_encode(struct slice bytes) __attribute__((returns_nonnull));
/* Appends to `out`. Line ends and spaces are skipped, and padding may be missing. */
bool base64_decode(struct slice text, struct buf *out);
