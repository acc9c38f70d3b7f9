/* The modes of the terminal from which a command's input comes. */
#pragma once

#include <termios.h>

#include "base/defs.h"
#include "sandbox/streams.h"

enum keyboard_mode {
    KEYBOARD_LINES, /* as the shell has left it */
    KEYBOARD_KEYS,  /* each key at once and unseen, but Ctrl-C and Ctrl-Z still send signals */
    KEYBOARD_RAW,
};

struct keyboard {
    int fd; /* -1 where the input is no terminal */
    enum keyboard_mode mode;
    bool is_ours;
    struct termios usual;
};

/* Sets the mode, unless we run in the background, where that or a read would stop us. Tells whether it is ours. */
bool keyboard_claim(struct keyboard *keyboard);
void keyboard_release(struct keyboard *keyboard);
/* Whether its signals would go to our process group. */
bool keyboard_controls_us(const struct keyboard *keyboard);

/* As in FRAME_RESIZE. */
uint32_t terminal_size(const struct streams *streams);
