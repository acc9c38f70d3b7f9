/* Results on standard output. They may hold untrusted text, which must not steer a terminal. */
#pragma once

#include "base/json.h"
#include "base/ui.h"

/* Indented, and in ASCII. */
void output_json(const json_t *value);
/* One line, with control characters spelled out. */
void output_line(const char *format, ...) PRINTF_LIKE(1);
/* As warnings_show(), where they are the command's result. */
void output_warnings(const json_t *warnings, bool whole);
/* Prints each name on a line of its own. */
extern const struct results output_names;
/* Our own standard descriptors, for a command in a sandbox. */
extern const struct streams standard_streams;

bool output_wants_color(int fd);

/* Who can read what is written to `fd`. */
enum audience output_audience(int fd);
