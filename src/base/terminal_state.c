/* The grammar is that of ECMA-48, and the private modes and commands are xterm's, which other terminals follow. */
#include "base/terminal_state.h"

#include <ctype.h>

#include "base/env.h"
#include "base/fs.h"

#define ESC "\033"
#define CSI ESC "["
#define ST ESC "\\"
#define OSC(command) ESC "]" command ST

/* CAN abandons a control sequence and ST ends a control string. Printer controller mode swallows all but its own end. */
#define END_SEQUENCE "\030" ST CSI "4i"
/* No attributes, the usual font, and ASCII as the character set in use. */
#define PLAIN_TEXT CSI "0m" CSI "10m" ESC "(B\017"
/* No insertion, lines that wrap, a cursor that shows, and no output held back for a synchronized update. */
#define PLAIN_MODES CSI "4l" CSI "?7h" CSI "?25h" CSI "?2026l"
/* Clearing the margins moves the cursor, so that is saved and restored. */
#define NO_MARGINS ESC "7" CSI "?69l" CSI "r" ESC "8"

enum {
    BELL = 0x07,
    SHIFT_OUT = 0x0e,
    CANCEL = 0x18,
    SUBSTITUTE = 0x1a,
    ESCAPE = 0x1b,
    DELETE = 0x7f,
    C1_FIRST = 0x80,
    C1_LAST = 0x9f,
    C1_TO_ASCII = 0x40, /* a C1 control stands for ESC and the character this far below it */
    MAX_NUMBER = 100000,
};

/* Modes whose reset would disturb a terminal that is not in them, mostly by moving its cursor. */
static const struct {
    unsigned number;
    uint8_t enters;
    const char *undo;
} modes[] = {
    { 38, 'h', ESC "\003" }, /* Tektronix */
    { 2, 'l', ESC "<" },     /* VT52 */
    { 47, 'h', CSI "?47l" }, /* the alternate screen */
    { 1047, 'h', CSI "?1047l" },
    { 1049, 'h', CSI "?1049l" },
    { 6, 'h', CSI "?6l" CSI "r" CSI "9999;1H\r\n" }, /* the origin at the margins */
};

static void add_digit(struct terminal_state *state, uint8_t digit)
{
    state->number = MIN(state->number * 10 + (unsigned)(digit - '0'), MAX_NUMBER);
}

static void follow_escape(struct terminal_state *state, uint8_t c)
{
    state->number = 0;
    state->modes = 0;
    state->private_modes = false;
    state->place = c == '[' ? IN_CONTROL_SEQUENCE : c == ']' ? IN_COMMAND_NUMBER : IN_TEXT;
}

static void follow_control_sequence(struct terminal_state *state, uint8_t c)
{
    if (isdigit(c)) {
        add_digit(state, c);
        return;
    }
    for (size_t i = 0; i < ARRAY_LEN(modes); i++)
        if (state->number == modes[i].number)
            state->modes |= 1U << i;
    state->number = 0;
    state->private_modes = state->private_modes || c == '?';
    if (c < '@')
        return;
    state->place = IN_TEXT;
    if (!state->private_modes || (c != 'h' && c != 'l'))
        return;
    for (size_t i = 0; i < ARRAY_LEN(modes); i++) {
        unsigned named = state->modes & 1U << i;
        state->modes_set = c == modes[i].enters ? state->modes_set | named : state->modes_set & ~named;
    }
}

static bool sets_colors(unsigned command)
{
    return command == 4 || command == 5 || (command >= 10 && command <= 19) || command == 21;
}

/* Programs often ask for the colours, with '?' in the place of a value. A user's own palette must survive that. */
static void follow_command(struct terminal_state *state, uint8_t c)
{
    if (state->place == IN_COMMAND_NUMBER && isdigit(c)) {
        add_digit(state, c);
        return;
    }
    bool linux_palette = state->place == IN_COMMAND_NUMBER && c == 'P';
    bool in_value = sets_colors(state->number) && !isdigit(c) && c != ';' && c != '?';
    state->colors_changed = state->colors_changed || linux_palette || in_value;
    state->place = IN_COMMAND;
}

/* Other controls take effect in the middle of a sequence, and do not end it. */
static void follow_control(struct terminal_state *state, uint8_t c)
{
    bool in_command = state->place == IN_COMMAND_NUMBER || state->place == IN_COMMAND;
    state->touched = state->touched || c == ESCAPE || c == SHIFT_OUT;
    if (c == ESCAPE)
        state->place = IN_ESCAPE;
    else if (c == CANCEL || c == SUBSTITUTE || (c == BELL && in_command))
        state->place = IN_TEXT;
}

void terminal_follow(struct terminal_state *state, struct slice output)
{
    for (size_t i = 0; i < output.len; i++) {
        uint8_t c = (uint8_t)output.data[i];
        bool is_c1 = state->after_c2 && c >= C1_FIRST && c <= C1_LAST;
        state->after_c2 = c == 0xc2;
        if (is_c1) {
            state->touched = true;
            follow_escape(state, c - C1_TO_ASCII);
        } else if (c < ' ') {
            follow_control(state, c);
        } else if (state->place == IN_TEXT || c >= DELETE) {
            continue;
        } else if (state->place == IN_ESCAPE) {
            follow_escape(state, c);
        } else if (state->place == IN_CONTROL_SEQUENCE) {
            follow_control_sequence(state, c);
        } else {
            follow_command(state, c);
        }
    }
}

void terminal_undo(const struct terminal_state *state, struct buf *out)
{
    if (!state->touched)
        return;
    buf_add_str(out, END_SEQUENCE);
    for (size_t i = 0; i < ARRAY_LEN(modes); i++)
        if (state->modes_set & 1U << i)
            buf_add_str(out, modes[i].undo);
    /* The palette, the special colours, the foreground and the background, and then the Linux console's palette. */
    if (state->colors_changed)
        buf_add_str(out, OSC("104") OSC("105") OSC("110") OSC("111") OSC("R"));
    /* Last, since leaving the alternate screen brings back the attributes that were saved on entering it. */
    buf_add_str(out, PLAIN_TEXT PLAIN_MODES NO_MARGINS);
}

void terminal_make_legible(int fd)
{
    if (!isatty(fd) || streq(env_get(ENV_TERM), "dumb"))
        return;
    AUTO_BUF struct buf reset = { 0 };
    terminal_undo(&(struct terminal_state){ .touched = true }, &reset);
    write_all(fd, reset.data, reset.len);
}
