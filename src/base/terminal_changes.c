/* What sequences leave behind, and its undoing. The numbers are xterm's, which other terminals follow, and kitty's. */
#include "base/terminal_changes.h"

#include <ctype.h>

#define ESC "\033"
#define CSI ESC "["
#define ST ESC "\\"
#define OSC(command) ESC "]" command ST

/* CAN abandons a control sequence and ST ends a control string. Printer controller mode swallows all but its own end. */
#define END_SEQUENCE "\030" ST CSI "4i"
/* No insertion, lines that wrap, a cursor that shows, no output held back for a synchronized update, no side margins. */
#define PLAIN_MODES CSI "4l" CSI "?7h" CSI "?25h" CSI "?2026l" CSI "?69l"

enum {
    MAX_PUSHES = 100, /* more than terminals keep */
    ICON_NAME = 1,
};

/* In the order of their undoing. */
static const struct mode {
    uint8_t leader;
    uint16_t number;
    uint8_t enters;
    const char *undo; /* unless that is the opposite sequence */
} modes[] = {
    { '?', 38, 'h', ESC "\003" }, /* Tektronix */
    { '?', 2, 'l', ESC "<" },     /* VT52 */
    { '?', 47, 'h' },             /* the alternate screen */
    { '?', 1047, 'h' },
    { '?', 1049, 'h' },
    { '?', 6, 'h', CSI "?6l" CSI "r" CSI "9999;1H\r\n" }, /* the origin at the margins */
    { 0, 2, 'h' },                                        /* a locked keyboard */
    { 0, 4, 'h' },                                        /* insertion */
    { 0, 12, 'l' },                                       /* local echo */
    { 0, 20, 'h' },                                       /* Enter sends CR LF */
    { '?', 1, 'h' },                                      /* application cursor keys */
    { '?', 5, 'h' },                                      /* reverse video */
    { '?', 7, 'l' },                                      /* lines do not wrap */
    { '?', 8, 'l' },                                      /* keys do not repeat */
    { '?', 12, 'h' },                                     /* a blinking cursor */
    { '?', 25, 'l' },                                     /* a hidden cursor */
    { '?', 45, 'h' },                                     /* backspace wraps */
    { '?', 66, 'h' },                                     /* the application keypad */
    { '?', 67, 'h' },                                     /* what the backspace key sends */
    { '?', 69, 'h' },                                     /* side margins */
    { '?', 9, 'h' },                                      /* the mouse */
    { '?', 1000, 'h' },
    { '?', 1001, 'h' },
    { '?', 1002, 'h' },
    { '?', 1003, 'h' },
    { '?', 1005, 'h' },
    { '?', 1006, 'h' },
    { '?', 1007, 'h' },
    { '?', 1015, 'h' },
    { '?', 1016, 'h' },
    { '?', 1004, 'h' }, /* reports of the focus */
    { '?', 2004, 'h' }, /* bracketed paste */
    { '?', 2027, 'h' }, /* grapheme clusters */
    { '?', 2031, 'h' }, /* reports of the colour scheme */
    { '?', 2048, 'h' }, /* reports of the size */
    { '?', 5522, 'h' }, /* reports of a paste, in kitty */
    { '?', 7727, 'h' }, /* what the escape key sends, in mintty */
    { '?', 9001, 'h' }, /* keys as Windows has them */
    { '?', 2026, 'h' }, /* a synchronized update */
};
/* Bits of `modes_set`, by the places above. */
enum {
    OTHER_EMULATIONS = 0x03,
    ALTERNATE_SCREEN = 0x1c
};

enum change {
    STYLE,
    FONT,
    CHARACTER_SET,
    SHIFT,
    MARGINS,
    KEYPAD,
    OTHER_KEYS,
    CURSOR_SHAPE,
    POINTER,
    LINK,
    PROGRESS,
    CONSOLE_PALETTE
};
enum {
    SAVED_WITH_CURSOR = 1 << STYLE | 1 << CHARACTER_SET | 1 << SHIFT,
    HIDES_TEXT = SAVED_WITH_CURSOR | 1 << FONT | 1 << MARGINS,
};

static const char *const undoings[] = {
    [STYLE] = CSI "0m",
    [FONT] = CSI "10m",
    [CHARACTER_SET] = ESC "(B",
    [SHIFT] = "\017",
    [MARGINS] = ESC "7" CSI "r" ESC "8", /* clearing them moves the cursor */
    [KEYPAD] = ESC ">",
    [OTHER_KEYS] = CSI ">4m",
    [CURSOR_SHAPE] = CSI "0 q",
    [POINTER] = OSC("22;"),
    [LINK] = OSC("8;;"),
    [PROGRESS] = OSC("9;4;0"),
    [CONSOLE_PALETTE] = OSC("R"),
};

/* Each has the bit of its number in `colors_set`, and the command that is 100 higher resets it. */
enum {
    PALETTE = 4,
    SPECIAL_COLORS = 5,
    FOREGROUND = 10,
    BACKGROUND = 11,
    CURSOR_COLOR = 12,
    LAST_COLOR = 19,
    RESET = 100
};

static void note(struct terminal_state *state, enum change change, bool is_changed)
{
    state->changes = is_changed ? state->changes | 1U << change : state->changes & ~(1U << change);
}

static void note_saving(struct terminal_state *state, bool saves)
{
    if (saves)
        state->saved_changes |= state->changes & SAVED_WITH_CURSOR;
    else
        state->changes |= state->saved_changes;
}

void terminal_note_shift(struct terminal_state *state, bool is_out)
{
    note(state, SHIFT, is_out);
}

void terminal_note_escape(struct terminal_state *state, uint8_t byte)
{
    if (state->sequence.intermediate == '(')
        note(state, CHARACTER_SET, byte != 'B');
    else if (state->sequence.intermediate)
        return;
    else if (byte == '7' || byte == '8')
        note_saving(state, byte == '7');
    else if (byte == '=' || byte == '>')
        note(state, KEYPAD, byte == '=');
    else if (byte == 'n' || byte == 'o')
        note(state, SHIFT, true);
}

static void note_mode(struct terminal_state *state, unsigned number, uint8_t final)
{
    if (state->sequence.leader == '?' && (number == 1048 || number == 1049))
        note_saving(state, final == 'h');
    TABLE_EACH(mode, modes) {
        uint64_t bit = UINT64_C(1) << (mode - modes);
        if (mode->leader != state->sequence.leader || mode->number != number)
            continue;
        if (final == mode->enters)
            state->modes_set |= bit;
        else
            state->modes_set &= ~(bit & ALTERNATE_SCREEN ? ALTERNATE_SCREEN : bit);
    }
}

/* Only a plain reset counts as one. The Linux console keeps its other fonts even then. */
static void note_style(struct terminal_state *state)
{
    const struct terminal_sequence *sgr = &state->sequence;
    if (sgr->last > 0 || sgr->numbers[0] != 10)
        note(state, STYLE, sgr->last > 0 || sgr->numbers[0] != 0);
    for (unsigned i = 0; i <= sgr->last; i++) {
        unsigned code = sgr->numbers[i];
        if ((code == 38 || code == 48 || code == 58) && i < sgr->last)
            i += sgr->numbers[i + 1] == 2 ? 4 : 2;
        else if (code >= 10 && code <= 12)
            note(state, FONT, code != 10);
    }
}

static void note_keyboard(struct terminal_state *state)
{
    const unsigned *numbers = state->sequence.numbers;
    __auto_type keyboard = &state->keyboards[(state->modes_set & ALTERNATE_SCREEN) != 0];
    if (state->sequence.leader == '>' || state->sequence.leader == '=')
        keyboard->flags = numbers[0];
    if (state->sequence.leader == '>')
        keyboard->pushed = MIN(keyboard->pushed + 1, MAX_PUSHES);
    else if (state->sequence.leader == '<')
        keyboard->pushed -= MIN(numbers[0] ?: 1, keyboard->pushed);
    else if (state->sequence.leader == '=' && keyboard->pushed == 0)
        keyboard->is_set = numbers[1] <= 1 ? numbers[0] != 0 : keyboard->is_set || numbers[1] == 2;
}

static void note_plain_sequence(struct terminal_state *state, uint8_t final)
{
    const unsigned *numbers = state->sequence.numbers;
    if (final == 'm')
        note_style(state);
    else if (final == 'r')
        note(state, MARGINS, numbers[0] > 1 || numbers[1] > 0 || state->sequence.last > 1);
    else if (final == 's' || final == 'u')
        note_saving(state, final == 's');
    else if (final == 't' && numbers[0] == 22 && numbers[1] != ICON_NAME)
        state->titles_pushed = MIN(state->titles_pushed + 1, MAX_PUSHES);
    else if (final == 't' && numbers[0] == 23 && numbers[1] != ICON_NAME && state->titles_pushed > 0)
        state->titles_pushed--;
}

void terminal_note_control_sequence(struct terminal_state *state, uint8_t byte)
{
    const struct terminal_sequence *sequence = &state->sequence;
    if (sequence->intermediate) {
        if (sequence->intermediate == ' ' && byte == 'q')
            note(state, CURSOR_SHAPE, sequence->numbers[0] != 0);
    } else if (byte == 'h' || byte == 'l') {
        for (unsigned i = 0; i <= sequence->last; i++)
            note_mode(state, sequence->numbers[i], byte);
    } else if (byte == 'i') {
        state->is_unsure = true; /* the printer */
    } else if (!sequence->leader) {
        note_plain_sequence(state, byte);
    } else if (byte == 'u') {
        note_keyboard(state);
    } else if (sequence->leader == '>' && byte == 'm' && (sequence->numbers[0] == 4 || sequence->numbers[0] == 0)) {
        note(state, OTHER_KEYS, sequence->numbers[1] != 0);
        state->other_keys = sequence->numbers[1];
    }
}

/* Programs often ask for the colours, with '?' in the place of a value. A user's own palette must survive that. */
static void note_color_value(struct terminal_state *state)
{
    unsigned command = state->sequence.numbers[0];
    /* Each further value is for the colour after the last. */
    unsigned color = command + MAX(state->sequence.last, 1) - 1;
    if (command == PALETTE || command == SPECIAL_COLORS)
        state->colors_set |= 1U << command;
    else if (command >= FOREGROUND && color <= LAST_COLOR)
        state->colors_set |= 1U << color;
    else if (command == 21)
        state->colors_set |= 1U << PALETTE | 1U << FOREGROUND | 1U << BACKGROUND | 1U << CURSOR_COLOR;
}

void terminal_note_command_byte(struct terminal_state *state, uint8_t byte)
{
    unsigned command = state->sequence.numbers[0], field = state->sequence.last;
    if (state->place == IN_COMMAND_NUMBER && byte == 'P') {
        state->is_unsure = true; /* it has no terminator */
        note(state, CONSOLE_PALETTE, true);
    } else if (command == 8 && field >= 1) {
        note(state, LINK, field >= 2 || (byte != ';' && state->changes & 1U << LINK));
    } else if (command == 22) {
        note(state, POINTER, field >= 1);
    } else if (!isdigit(byte) && byte != ';' && byte != '?') {
        note_color_value(state);
    }
}

void terminal_note_command_end(struct terminal_state *state)
{
    const struct terminal_sequence *sequence = &state->sequence;
    unsigned command = sequence->numbers[0];
    if (command == 9 && sequence->numbers[1] == 4 && sequence->last >= 2)
        note(state, PROGRESS, sequence->numbers[2] != 0);
    else if (command >= RESET && command <= RESET + LAST_COLOR && sequence->last == 0)
        state->colors_set &= ~(1U << (command - RESET));
}

static void undo_modes(uint64_t set, struct buf *out)
{
    TABLE_EACH(mode, modes) {
        if (!(set >> (mode - modes) & 1))
            continue;
        if (mode->undo)
            buf_add_str(out, mode->undo);
        else
            buf_printf(out, CSI "%s%u%c", mode->leader ? "?" : "", mode->number, mode->enters == 'h' ? 'l' : 'h');
    }
}

static void undo_keyboard(const struct terminal_state *state, bool of_alternate, struct buf *out)
{
    if (state->keyboards[of_alternate].pushed > 0)
        buf_printf(out, CSI "<%uu", state->keyboards[of_alternate].pushed);
    if (state->keyboards[of_alternate].is_set)
        buf_add_str(out, CSI "=0;1u");
}

/* A screen's keyboard flags can be changed only while it shows. The next full-screen program would find them. */
static void undo_screens(const struct terminal_state *state, struct buf *out)
{
    bool must_visit =
        !(state->modes_set & ALTERNATE_SCREEN) && (state->keyboards[1].pushed || state->keyboards[1].is_set);
    buf_add_str(out, must_visit ? CSI "?1049h" : "");
    undo_keyboard(state, true, out);
    buf_add_str(out, must_visit ? CSI "?1049l" : "");
    undo_modes(state->modes_set & ALTERNATE_SCREEN, out);
    undo_keyboard(state, false, out);
}

void terminal_undo(const struct terminal_state *state, struct buf *out)
{
    bool is_unsure = state->is_unsure || state->place != IN_TEXT;
    buf_add_str(out, is_unsure ? END_SEQUENCE : "");
    undo_modes(state->modes_set & OTHER_EMULATIONS, out);
    undo_screens(state, out);
    undo_modes(state->modes_set & ~(uint64_t)(OTHER_EMULATIONS | ALTERNATE_SCREEN), out);
    buf_add_str(out, is_unsure ? PLAIN_MODES : "");
    for (unsigned color = 0; color <= LAST_COLOR; color++)
        if (state->colors_set & 1U << color)
            buf_printf(out, OSC("%u"), RESET + color);
    for (unsigned i = 0; i < state->titles_pushed; i++)
        buf_add_str(out, CSI "23;0t");

    /* Last, since leaving the alternate screen brings back the style that was saved on entering it. */
    unsigned changes = state->changes | (is_unsure ? HIDES_TEXT : 0);
    if (state->modes_set & ALTERNATE_SCREEN)
        changes |= state->saved_changes;
    for (size_t i = 0; i < ARRAY_LEN(undoings); i++)
        if (changes & 1U << i)
            buf_add_str(out, undoings[i]);
}

static void redo_modes(uint64_t set, struct buf *out)
{
    TABLE_EACH(mode, modes)
        if (set >> (mode - modes) & 1 && !mode->undo)
            buf_printf(out, CSI "%s%u%c", mode->leader ? "?" : "", mode->number, mode->enters);
}

static void redo_keyboard(const struct terminal_state *state, bool of_alternate, struct buf *out)
{
    __auto_type keyboard = &state->keyboards[of_alternate];
    if (keyboard->is_set)
        buf_printf(out, CSI "=%u;1u", keyboard->flags);
    for (unsigned i = 0; i < keyboard->pushed; i++)
        buf_printf(out, CSI ">%uu", keyboard->flags);
}

void terminal_redo(const struct terminal_state *state, struct buf *out)
{
    redo_keyboard(state, false, out);
    redo_modes(state->modes_set, out);
    if (state->modes_set & ALTERNATE_SCREEN)
        redo_keyboard(state, true, out);
    if (state->changes & 1U << KEYPAD)
        buf_add_str(out, ESC "=");
    if (state->changes & 1U << OTHER_KEYS)
        buf_printf(out, CSI ">4;%um", state->other_keys);
    for (unsigned i = 0; i < state->titles_pushed; i++)
        buf_add_str(out, CSI "22;0t");
}
