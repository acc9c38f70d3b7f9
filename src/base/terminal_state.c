/* Finds the sequences in the output. The grammar is that of ECMA-48. */
#include "base/terminal_state.h"

#include <ctype.h>

#include "base/env.h"
#include "base/fs.h"
#include "base/terminal_changes.h"

enum {
    BELL = 0x07,
    SHIFT_OUT = 0x0e,
    SHIFT_IN = 0x0f,
    CANCEL = 0x18,
    SUBSTITUTE = 0x1a,
    ESCAPE = 0x1b,
    DELETE = 0x7f,
    C1_FIRST = 0x80,
    C1_LAST = 0x9f,
    C1_TO_ASCII = 0x40, /* a C1 control stands for ESC and the character this far below it */
    MAX_NUMBER = 100000,
};

static void begin_escape(struct terminal_state *state)
{
    state->sequence = (struct terminal_sequence){ 0 };
    state->place = IN_ESCAPE;
}

/* False if there is no room for another number. */
static bool read_numbers(struct terminal_sequence *sequence, uint8_t c)
{
    unsigned *number = &sequence->numbers[sequence->last];
    if (isdigit(c))
        *number = MIN(*number * 10 + (unsigned)(c - '0'), MAX_NUMBER);
    else if (sequence->last + 1 < TERMINAL_MAX_NUMBERS)
        sequence->last++;
    else
        return false;
    return true;
}

static void follow_escape(struct terminal_state *state, uint8_t c)
{
    bool is_first = !state->sequence.intermediate;
    if (c < '0') {
        state->is_unsure |= !is_first;
        state->sequence.intermediate = c;
    } else if (is_first && c == '[') {
        state->place = IN_CONTROL_SEQUENCE;
    } else if (is_first && c == ']') {
        state->place = IN_COMMAND_NUMBER;
    } else if (is_first && strchr("P_^Xk", c)) {
        state->place = IN_STRING;
    } else {
        state->place = IN_TEXT;
        terminal_note_escape(state, c);
    }
}

static void follow_control_sequence(struct terminal_state *state, uint8_t c)
{
    struct terminal_sequence *sequence = &state->sequence;
    if (c >= '@') {
        state->place = IN_TEXT;
        terminal_note_control_sequence(state, c);
    } else if (c < '0') {
        sequence->intermediate = c;
    } else if (c >= '<') {
        state->is_unsure |= sequence->leader || sequence->last > 0 || sequence->numbers[0] > 0;
        sequence->leader = c;
    } else {
        state->is_unsure |= !read_numbers(sequence, c);
    }
}

static void follow_command(struct terminal_state *state, uint8_t c)
{
    if (state->place == IN_COMMAND || !isdigit(c)) {
        terminal_note_command_byte(state, c);
        state->place = IN_COMMAND;
    }
    if (isdigit(c) || c == ';')
        read_numbers(&state->sequence, c);
}

static void follow_string_end(struct terminal_state *state, uint8_t c)
{
    state->is_unsure |= c != '\\';
    begin_escape(state);
    follow_escape(state, c);
}

/* Other controls take effect in the middle of a sequence, and do not end it. */
static void follow_control(struct terminal_state *state, uint8_t c)
{
    bool in_command = state->place == IN_COMMAND_NUMBER || state->place == IN_COMMAND;
    bool in_string = in_command || state->place == IN_STRING || state->place == IN_STRING_END;
    if (in_command && (c == ESCAPE || c == BELL))
        terminal_note_command_end(state);
    if (c == ESCAPE && in_string) {
        state->is_unsure |= state->place == IN_STRING_END;
        state->place = IN_STRING_END;
    } else if (c == ESCAPE) {
        begin_escape(state);
    } else if (c == BELL && in_command) {
        state->place = IN_TEXT;
    } else if (c == CANCEL || c == SUBSTITUTE) {
        state->is_unsure |= in_string;
        state->place = IN_TEXT;
    } else if (in_string) {
        state->is_unsure = true;
    } else if (c == SHIFT_OUT || c == SHIFT_IN) {
        terminal_note_shift(state, c == SHIFT_OUT);
    }
}

static void follow_byte(struct terminal_state *state, uint8_t c)
{
    if (state->place == IN_COMMAND_NUMBER || state->place == IN_COMMAND)
        follow_command(state, c);
    else if (state->place == IN_STRING)
        return;
    else if (c >= DELETE)
        state->is_unsure = true;
    else if (state->place == IN_ESCAPE)
        follow_escape(state, c);
    else if (state->place == IN_CONTROL_SEQUENCE)
        follow_control_sequence(state, c);
    else
        follow_string_end(state, c);
}

void terminal_follow(struct terminal_state *state, struct slice output)
{
    for (size_t i = 0; i < output.len; i++) {
        uint8_t c = (uint8_t)output.data[i];
        bool is_c1 = state->after_c2 && c >= C1_FIRST && c <= C1_LAST;
        state->after_c2 = c == 0xc2;
        if (is_c1) {
            state->is_unsure = true;
            begin_escape(state);
            follow_escape(state, c - C1_TO_ASCII);
        } else if (c < ' ') {
            follow_control(state, c);
        } else if (state->place != IN_TEXT) {
            follow_byte(state, c);
        }
    }
}

void terminal_make_legible(int fd)
{
    if (!isatty(fd) || streq(env_get(ENV_TERM), "dumb"))
        return;
    AUTO_BUF struct buf reset = { 0 };
    terminal_undo(&(struct terminal_state){ .is_unsure = true }, &reset);
    write_all(fd, reset.data, reset.len);
}
