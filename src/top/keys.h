/* What the keys do. */
#pragma once

#include <stdbool.h>

/* Acts on a key of ncurses. Returns false for one that quits. */
bool keys_press(int key);
