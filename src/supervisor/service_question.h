/*
 * Asks the user for a yes or a no through ssh-askpass, as ssh-agent itself does. That program needs the user's desktop
 * and full rights, so it cannot be the child of a confined helper.
 */
#pragma once

#include <uv.h>

struct question;

/*
 * Null if the program cannot start. Otherwise `answered` is called later, with 0 for yes, -EPERM for no, or -ETIMEDOUT,
 * and must close the question.
 */
struct question *question_ask(uv_loop_t *loop, const char *text, void (*answered)(void *context, int result),
                              void *context);
/* Takes the question off the user's screen. Accepts a pointer to null. */
void question_close(struct question **question);
