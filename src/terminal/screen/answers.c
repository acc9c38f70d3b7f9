/*
 * Replies for a program that nobody watches. They claim little, since any terminal may attach later: a program that
 * hears nothing of kitty's keyboard or of images does without them.
 */
#include "terminal/screen/model.h"

enum {
    MODE_UNKNOWN,
    MODE_ON,
    MODE_OFF
};

void answer_identity(struct buf *answers)
{
    buf_add_str(answers, CSI "?62;22c"); /* a VT220 with colours */
}

static unsigned state_of_mode(const struct screen *screen, bool is_private, unsigned mode)
{
    bool is_on = false;
    if (is_private ? mode == 2027 || mode == 2031 || mode == 2048 : mode != 4)
        return MODE_UNKNOWN;
    if (!is_private)
        is_on = screen->inserts;
    else if (mode == 6)
        is_on = screen->cursor.has_origin;
    else if (mode == 7)
        is_on = !screen->never_wraps;
    else if (mode == 47 || mode == 1047 || mode == 1049)
        is_on = screen->modes.is_alternate;
    else if (mode != 2026 && !modes_get(&screen->modes, mode, &is_on))
        return MODE_UNKNOWN;
    return is_on ? MODE_ON : MODE_OFF;
}

static void answer_position(const struct screen *screen, const char *leader, struct buf *answers)
{
    struct margins area = screen->cursor.has_origin ? screen->margins : no_margins(screen);
    buf_printf(answers, CSI "%s%u;%uR", leader, screen->cursor.row - MIN(area.top, screen->cursor.row) + 1,
               screen->cursor.column - MIN(area.left, screen->cursor.column) + 1);
}

void answer_sequence(const struct screen *screen, const struct sequence *sequence, struct buf *answers)
{
    unsigned first = sequence->numbers[0];
    const char *leader = sequence->leader ? "?" : "";
    const struct screen_keyboard *keyboard = &screen->modes.keyboards[screen->modes.is_alternate];
    if (sequence_is(sequence, "c") && first == 0)
        answer_identity(answers);
    else if (sequence_is(sequence, ">c") && first == 0)
        buf_add_str(answers, CSI ">1;10;0c");
    else if (sequence_is(sequence, ">q") && first == 0)
        buf_add_str(answers, ESC "P>|kitbox" ESC "\\");
    else if (sequence_is(sequence, "n") && first == 5)
        buf_add_str(answers, CSI "0n");
    else if ((sequence_is(sequence, "n") || sequence_is(sequence, "?n")) && first == 6)
        answer_position(screen, leader, answers);
    else if (sequence_is(sequence, "$p") || sequence_is(sequence, "?$p"))
        buf_printf(answers, CSI "%s%u;%u$y", leader, first, state_of_mode(screen, sequence->leader, first));
    else if (sequence_is(sequence, "?u") && keyboard->flags[keyboard->depth])
        buf_printf(answers, CSI "?%uu", keyboard->flags[keyboard->depth]);
    else if (sequence_is(sequence, "t") && first == 18)
        buf_printf(answers, CSI "8;%u;%ut", screen->rows, screen->columns);
    else if (sequence_is(sequence, "t") && (first == 14 || first == 16))
        buf_printf(answers, CSI "%u;0;0t", first - 10); /* there are no pixels */
}

/* Light on dark, which is also what programs assume when they get no reply. */
void answer_command(struct slice body, struct buf *answers)
{
    if (slice_is(body, "10;?"))
        buf_add_str(answers, ESC "]10;rgb:ffff/ffff/ffff" ESC "\\");
    else if (slice_is(body, "11;?"))
        buf_add_str(answers, ESC "]11;rgb:0000/0000/0000" ESC "\\");
}
