#pragma once

#include <stdbool.h>

/* Draws the board's dialog, if it has one, over the bottom of the screen. */
void dialog_draw(void);
/* Whether it asks about one request, and so also offers all of that host and port. */
bool dialog_can_widen(void);
