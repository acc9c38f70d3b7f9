/* Terminals keep adding reports, so this lists what is known to draw, and takes all else for a question. */
#include "terminal/questions.h"

#include "terminal/sequence.h"

static bool is_quiet_mode(unsigned mode)
{
    static const unsigned quiet_modes[] = {
        1, 5, 6, 7, 12, 25, 45, 47, 66, 69, 80, 1047, 1048, 1049, 2004, 2026, 2027
    };
    TABLE_EACH(quiet, quiet_modes)
        if (mode == *quiet)
            return true;
    return false;
}

static bool is_quiet_control(const struct sequence *sequence)
{
    static const char *const others[] = { "?J", "?K", " q", " @", " A", "\"q", "!p", "'}", "'~" };
    if (sequence_is(sequence, "t"))
        return sequence->numbers[0] == 22 || sequence->numbers[0] == 23; /* the stack of titles */
    if (!sequence->leader && !sequence->intermediate)
        return strchr("@ABCDEFGHIJKLMPSTXZ`abdefghjklmrsu", sequence->final) != NULL;
    TABLE_EACH(name, others)
        if (sequence_is(sequence, *name))
            return true;
    return false;
}

void questions_strip_control(struct slice body, struct buf *out)
{
    struct sequence sequence;
    if (!sequence_parse(body, &sequence))
        return;
    if (is_quiet_control(&sequence)) {
        buf_add_str(out, "\033[");
        buf_add(out, body.data, body.len);
    } else if (sequence_is(&sequence, "?h") || sequence_is(&sequence, "?l")) {
        for (unsigned i = 0; i < sequence.count; i++)
            if (is_quiet_mode(sequence.numbers[i]))
                buf_printf(out, "\033[?%u%c", sequence.numbers[i], sequence.final);
    }
}

bool questions_has_command(const char *body)
{
    unsigned long command = strtoul(body, NULL, 10);
    if (command <= 2 || command == 8 || command == 66)
        return false; /* titles, links and text, in which "?" is only a character */
    /* Notifications, and prompt marks, which can have clicks reported. */
    if (command == 9 || command == 99 || command == 777 || command == 133)
        return true;
    /* kitty's colour command also replies to a key that it does not know. */
    return command == 21 || strchr(body, '?');
}
