#include "base/ui.h"

#include <stdarg.h>
#include <stdio.h>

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

bool ui_show(const char *lines)
{
    if (!current)
        return fputs(lines, stderr) >= 0;
    return current->show(current->context, lines);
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

int ui_approve(const char *subject, struct error *err)
{
    if (!current || !current->approve)
        return error_refuse(err, "%s your approval; run this on a terminal, or add --yes", subject);
    return current->approve(current->context, subject, err);
}

enum audience ui_audience(void)
{
    return current && current->audience ? current->audience(current->context) : AUDIENCE_NOBODY;
}

bool ui_wants_color(void)
{
    return current && current->wants_color && current->wants_color(current->context);
}

void ui_make_legible(void)
{
    if (current && current->make_legible)
        current->make_legible(current->context);
}
