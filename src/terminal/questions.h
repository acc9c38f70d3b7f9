/* Tells which sequences make a terminal type something or call for the user, which a replayed log must not do. */
#pragma once

#include "base/buf.h"

/* `body` is what follows CSI. Appends the sequence, unless it asks something, and without the modes that report events. */
void questions_strip_control(struct slice body, struct buf *out);
/* `body` is what follows OSC, without the terminator. */
bool questions_has_command(const char *body);
