/* Results on standard output. They may hold untrusted text, which must not steer a terminal. */
#pragma once

#include "base/json.h"

/* Indented, and in ASCII. */
void output_json(const json_t *value);
/* One line, with control characters spelled out. */
void output_line(const char *format, ...) PRINTF_LIKE(1);

bool output_wants_color(int fd);
