#include "cli/output.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"

void output_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
}

void output_line(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *line = xvasprintf(format, args);
    va_end(args);
    AUTO_FREE char *safe = text_printable(line);
    puts(safe);
}

bool output_wants_color(int fd)
{
    return isatty(fd) && !*(getenv("NO_COLOR") ?: "") && !streq(getenv("TERM"), "dumb");
}
