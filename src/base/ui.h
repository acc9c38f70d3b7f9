/*
 * How the library reaches its user. It never prints or prompts: it calls these, and the program decides what that means.
 * A process has one at a time. Until one is set, text goes to standard error, as a helper's should, and nothing is
 * approved.
 */
#pragma once

#include "base/error.h"

/* Who gets to read a text. The numbers are stored, and a greater one is surer to reach a person. */
enum audience {
    AUDIENCE_NOBODY,
    AUDIENCE_OUTPUT, /* a pipe or a file */
    AUDIENCE_TERMINAL,
};

/* Every text is safe to print. All but `notice` and `show` may be null. */
struct ui {
    /* Something that the user should know. It may span lines, and has no final newline. */
    void (*notice)(void *context, const char *text);
    /* Whole lines to be shown as they are, such as permissions that await approval. Tells whether they were. */
    bool (*show)(void *context, const char *lines);
    /* What is being done now, of use only to someone who is watching. */
    void (*progress)(void *context, const char *text);
    /* Asks for approval of what was just shown, and refuses without it. `subject` is as "this recipe needs". */
    int (*approve)(void *context, const char *subject, struct error *err);
    enum audience (*audience)(void *context);
    /* Whether `show` may be given ANSI colours. */
    bool (*wants_color)(void *context);
    /* Comes before a warning, since a sandbox's output may have left a terminal unable to show one. */
    void (*make_legible)(void *context);
    void *context;
};

/* `ui` must last until the next call. */
void ui_use(const struct ui *ui);
const struct ui *ui_current(void);

/* These call the members of the current one. base/error.h has notice(). */
bool ui_show(const char *lines);
void ui_progress(const char *format, ...) PRINTF_LIKE(1);
int ui_approve(const char *subject, struct error *err);
enum audience ui_audience(void);
bool ui_wants_color(void);
void ui_make_legible(void);
