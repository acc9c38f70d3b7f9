/* Tells the keys that the user presses from the rest of what a terminal sends. */
#pragma once

#include <stdbool.h>

enum {
    KEY_ESCAPE = 27
};

/* Returns a key as getch() does, or ERR. `ret_may_have_more` tells whether to ask again without waiting. */
int input_take_key(bool *ret_may_have_more);
