#include "sandbox/command/keyboard.h"

#include <sys/ioctl.h>

bool keyboard_controls_us(const struct keyboard *keyboard)
{
    return keyboard->fd >= 0 && tcgetpgrp(keyboard->fd) == getpgrp();
}

static bool is_in_background(const struct keyboard *keyboard)
{
    /* It is 0 for a group in another pid namespace. */
    pid_t foreground = tcgetpgrp(keyboard->fd);
    return foreground > 0 && foreground != getpgrp();
}

bool keyboard_claim(struct keyboard *keyboard)
{
    /* After a SIGSTOP that we could not see, the shell has set its own modes. */
    if (is_in_background(keyboard)) {
        keyboard->is_ours = false;
        return false;
    }
    if (keyboard->mode == KEYBOARD_LINES || (!keyboard->is_ours && tcgetattr(keyboard->fd, &keyboard->usual) < 0))
        return true;
    struct termios modes = keyboard->usual;
    if (keyboard->mode == KEYBOARD_RAW) {
        cfmakeraw(&modes);
    } else {
        modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO | IEXTEN);
        modes.c_iflag &= ~(tcflag_t)IXON;
        modes.c_cc[VMIN] = 1;
        modes.c_cc[VTIME] = 0;
    }
    keyboard->is_ours = tcsetattr(keyboard->fd, TCSANOW, &modes) == 0;
    return true;
}

void keyboard_release(struct keyboard *keyboard)
{
    if (keyboard->is_ours && !is_in_background(keyboard))
        tcsetattr(keyboard->fd, TCSANOW, &keyboard->usual);
    keyboard->is_ours = false;
}

uint32_t terminal_size(const struct streams *streams)
{
    const int fds[] = { streams->input, streams->output, streams->errors };
    struct winsize size;
    TABLE_EACH(fd, fds)
        if (ioctl(*fd, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0)
            return (uint32_t)size.ws_row << 16 | size.ws_col;
    return 24 << 16 | 80;
}
