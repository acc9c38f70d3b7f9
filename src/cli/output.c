#include "cli/output.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/terminal_state.h"
#include "base/text.h"
#include "sandbox/kitbox.h"
#include "sandbox/report/warnings.h"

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

static void print_name(UNUSED void *context, const char *name)
{
    puts(name);
}

const struct results output_names = { print_name };
const struct streams standard_streams = { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO };

bool output_wants_color(int fd)
{
    return isatty(fd) && !env_nonempty(ENV_NO_COLOR) && !streq(env_get(ENV_TERM), "dumb");
}

enum audience output_audience(int fd)
{
    struct stat st;
    if (isatty(fd))
        return AUDIENCE_TERMINAL;
    return fstat(fd, &st) < 0 || S_ISCHR(st.st_mode) ? AUDIENCE_NOBODY : AUDIENCE_OUTPUT;
}

void output_warnings(const json_t *warnings, bool whole)
{
    fflush(stdout);
    if (json_array_size(warnings) > 0)
        terminal_make_legible(STDOUT_FILENO);
    JSON_EACH(warning, warnings) {
        AUTO_FREE char *text = warnings_render(warning, whole);
        if (fputs(text, stdout) >= 0 && fflush(stdout) == 0)
            warnings_mark_shown(warning, output_audience(STDOUT_FILENO));
    }
}
