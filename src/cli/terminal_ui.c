#include "cli/terminal_ui.h"

#include <stdio.h>

#include "base/buf.h"
#include "base/terminal_state.h"
#include "cli/output.h"

enum {
    ANSWER_LIMIT = 100,
};

static void print_notice(UNUSED void *context, const char *text)
{
    fprintf(stderr, MESSAGE_PREFIX "%s\n", text);
}

static bool print_lines(UNUSED void *context, const char *lines)
{
    return fputs(lines, stderr) >= 0;
}

static void print_progress(void *context, const char *text)
{
    if (isatty(STDERR_FILENO))
        print_notice(context, text);
}

static int ask_for_approval(UNUSED void *context, const char *subject, struct error *err)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO))
        return error_refuse(err, "%s your approval; run this on a terminal, or add --yes", subject);
    fputs("Approve? [y/N] ", stderr);

    /* Unbuffered, so that what is typed after the answer reaches the workload. */
    AUTO_BUF struct buf answer = { 0 };
    for (char c; answer.len < ANSWER_LIMIT && read(STDIN_FILENO, &c, 1) == 1 && c != '\n' && c != '\r';)
        buf_add_char(&answer, c);
    struct slice word = slice_trim(buf_slice(&answer));
    return slice_is_nocase(word, "y") || slice_is_nocase(word, "yes") ? 0 : error_refuse(err, "not approved");
}

static enum audience find_audience(UNUSED void *context)
{
    return ferror(stderr) ? AUDIENCE_NOBODY : output_audience(STDERR_FILENO);
}

static bool wants_color(UNUSED void *context)
{
    return output_wants_color(STDERR_FILENO);
}

/* Results go first, since both streams may lead to one place. */
static void make_legible(UNUSED void *context)
{
    fflush(stdout);
    terminal_make_legible(STDERR_FILENO);
}

const struct ui terminal_ui = {
    .notice = print_notice,
    .show = print_lines,
    .progress = print_progress,
    .approve = ask_for_approval,
    .audience = find_audience,
    .wants_color = wants_color,
    .make_legible = make_legible,
};
