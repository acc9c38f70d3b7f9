/*
 * How the library reaches its user. It never prints or prompts: it calls these, and the program decides what that means.
 * A process has one at a time. Until one is set, messages go to standard error, as a helper's should.
 */
#pragma once

#include "base/defs.h"

struct ui {
    /* Something that the user should know. The text is printable, may span lines, and has no final newline. */
    void (*notice)(void *context, const char *text);
    /* What is being done now, of use only to someone who is watching. It may be null. */
    void (*progress)(void *context, const char *text);
    void *context;
};

/* `ui` must last until the next call. */
void ui_use(const struct ui *ui);
const struct ui *ui_current(void);

void ui_progress(const char *format, ...) PRINTF_LIKE(1);
