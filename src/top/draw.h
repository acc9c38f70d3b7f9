#pragma once

/* Shows the board, and notes in it which rows and how much of a dialog there was room for. */
void draw_board(void);
