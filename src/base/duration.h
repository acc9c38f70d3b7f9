#pragma once

#include "base/error.h"

/* Reads "90", "1.5h" or "1h30m" as ms. A bare number is seconds. `option` is for the message. */
int duration_parse(const char *option, const char *text, int64_t *ret_ms, struct error *err);
