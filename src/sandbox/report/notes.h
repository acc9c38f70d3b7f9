/*
 * Notes tell of something that is the same for many sandboxes, such as the kind of isolation. Repeating them would teach
 * the user to skip what kitbox says, so each is said once, and again when it changes.
 */
#pragma once

#include "base/defs.h"

/*
 * Prints the note unless the last one about `subject` had the same text. One that went to a pipe or a file is still said
 * once on a terminal, and one that went nowhere does not count.
 */
void note_once(const char *subject, const char *format, ...) PRINTF_LIKE(2);
/* The note no longer holds, so that it is news when it does again. */
void note_withdraw(const char *subject);
