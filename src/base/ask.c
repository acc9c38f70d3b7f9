#include "base/ask.h"

#include <stdio.h>

#include "base/buf.h"

int ask_approval(const char *subject, struct error *err)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO))
        return error_refuse(err, "%s your approval; run this on a terminal, or add --yes", subject);
    fputs("Approve? [y/N] ", stderr);

    /* Unbuffered, so that what is typed after the answer reaches the workload. */
    AUTO_BUF struct buf answer = { 0 };
    for (char c; answer.len < 100 && read(STDIN_FILENO, &c, 1) == 1 && c != '\n' && c != '\r';)
        buf_add_char(&answer, c);
    struct slice word = slice_trim(buf_slice(&answer));
    return slice_is_nocase(word, "y") || slice_is_nocase(word, "yes") ? 0 : error_refuse(err, "not approved");
}
