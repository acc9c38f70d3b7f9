/* Tells which sequences stay on the screen. Each function takes what follows ESC, CSI or OSC. */
#pragma once

#include "base/slice.h"

bool reach_allows_escape(const char *body);
bool reach_allows_control(struct slice body);
/* `body` has no terminator. Sets `*ret_is_clipboard` if the command is for the clipboard, and else leaves it. */
bool reach_allows_command(const char *body, bool *ret_is_clipboard);
