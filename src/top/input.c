/*
 * A program in a sandbox can ask the terminal a question just before it ends, and the reply then comes to us. Letter by
 * letter, one such as "ESC P >|WezTerm ESC \" would stop a sandbox. So would pasted text. ncurses takes the sequences of
 * the keys that it knows, and all other sequences and pastes are dropped here.
 */
#include "top/input.h"

#include <curses.h>

#include "base/clock.h"

enum {
    BYTES_PER_TURN = 4096,
    PATIENCE_MS = 1000, /* for the rest of a sequence or a paste, which may never come */
    PASTE_BEGINS = 200,
    PASTE_ENDS = 201,
};

enum state {
    BETWEEN,
    AFTER_ESCAPE,
    IN_CONTROL,
    IN_STRING,
    IN_STRING_AFTER_ESCAPE,
};

static struct {
    enum state state;
    int number; /* the digits of a control sequence */
    bool is_pasting;
    int64_t latest_ms;
} input;

static enum state step_after_escape(int byte)
{
    input.number = 0;
    if (byte == '[' || byte == 'O')
        return IN_CONTROL;
    if (byte == 'P' || byte == ']' || byte == '_' || byte == '^' || byte == 'X')
        return IN_STRING;
    return byte == KEY_ESCAPE ? AFTER_ESCAPE : BETWEEN;
}

static enum state step_in_control(int byte)
{
    if (byte >= '0' && byte <= '9' && input.number <= PASTE_ENDS)
        input.number = 10 * input.number + (byte - '0');
    if (byte == '~' && (input.number == PASTE_BEGINS || input.number == PASTE_ENDS))
        input.is_pasting = input.number == PASTE_BEGINS;
    return byte >= '@' ? BETWEEN : IN_CONTROL;
}

static enum state step(int byte)
{
    if (input.state == BETWEEN)
        return byte == KEY_ESCAPE ? AFTER_ESCAPE : BETWEEN;
    if (input.state == AFTER_ESCAPE)
        return step_after_escape(byte);
    if (input.state == IN_CONTROL)
        return step_in_control(byte);
    if (byte == '\a' || (byte == '\\' && input.state == IN_STRING_AFTER_ESCAPE))
        return BETWEEN;
    return byte == KEY_ESCAPE ? IN_STRING_AFTER_ESCAPE : IN_STRING;
}

/* ncurses has waited for what might follow an ESC, so one that is still alone is the key. */
static int take_silence(void)
{
    bool is_escape_key = input.state == AFTER_ESCAPE && !input.is_pasting;
    if (is_escape_key || monotonic_ms() - input.latest_ms > PATIENCE_MS) {
        input.state = BETWEEN;
        input.is_pasting = false;
    }
    return is_escape_key ? KEY_ESCAPE : ERR;
}

int input_take_key(bool *ret_may_have_more)
{
    *ret_may_have_more = true;
    for (int i = 0; i < BYTES_PER_TURN; i++) {
        int key = getch();
        if (key == ERR) {
            *ret_may_have_more = false;
            return take_silence();
        }
        bool is_pressed = input.state == BETWEEN && !input.is_pasting && key != KEY_ESCAPE;
        input.latest_ms = monotonic_ms();
        if (key != KEY_RESIZE)
            input.state = step(key);
        if (is_pressed)
            return key;
    }
    return ERR;
}
