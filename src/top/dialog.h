#pragma once

/* Draws the board's dialog, if it has one, over the bottom of the screen. */
void dialog_draw(void);
