#include "cli/terminal_ui.h"

#include <stdio.h>

#include "base/error.h"

static void print_notice(UNUSED void *context, const char *text)
{
    fprintf(stderr, MESSAGE_PREFIX "%s\n", text);
}

static void print_progress(void *context, const char *text)
{
    if (isatty(STDERR_FILENO))
        print_notice(context, text);
}

const struct ui terminal_ui = { .notice = print_notice, .progress = print_progress };
