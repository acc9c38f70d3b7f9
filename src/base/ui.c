#include "base/ui.h"

#include <stdarg.h>

#include "base/alloc.h"
#include "base/text.h"

static const struct ui *current;

void ui_use(const struct ui *ui)
{
    current = ui;
}

const struct ui *ui_current(void)
{
    return current;
}

void ui_progress(const char *format, ...)
{
    if (!current || !current->progress)
        return;
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    AUTO_FREE char *one_line = text_printable(message);
    current->progress(current->context, one_line);
}
