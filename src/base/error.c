#include "base/error.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/ui.h"

enum {
    LOG_MAX_BYTES = 1 << 20,
};

static bool stderr_is_log;

void error_clear(struct error *err)
{
    free(err->message);
    *err = (struct error){ 0 };
}

void error_format(struct error *err, bool refused, int errnum, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);

    error_clear(err);
    err->message = errnum ? xasprintf("%s: %s", text, strerror(errnum)) : take_ptr(&text);
    err->refused = refused;
}

void error_prepend(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *context = xvasprintf(format, args);
    va_end(args);

    AUTO_FREE char *cause = err->message;
    err->message = cause ? xasprintf("%s: %s", context, cause) : take_ptr(&context);
}

void log_trim(int log)
{
    struct stat st;
    if (fstat(log, &st) == 0 && st.st_size > LOG_MAX_BYTES && ftruncate(log, 0) == 0)
        dprintf(log, "kitbox: this log passed the limit of %d MiB, and was emptied\n", LOG_MAX_BYTES >> 20);
}

void messages_go_to_log(void)
{
    stderr_is_log = true;
}

static void print_message(const char *message)
{
    AUTO_FREE char *safe = text_printable_lines(message);
    const struct ui *ui = ui_current();
    if (ui) {
        ui->notice(ui->context, safe);
        return;
    }
    if (stderr_is_log)
        log_trim(STDERR_FILENO);
    fprintf(stderr, MESSAGE_PREFIX "%s\n", safe);
}

void error_print(const struct error *err)
{
    print_message(err->message ?: "failed");
}

void notice(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    AUTO_FREE char *one_line = text_printable(message);
    print_message(one_line);
}
