/* The numbers are those of "XTerm Control Sequences", unless a comment names another terminal. */
#include "terminal/reach.h"

#include "terminal/sequence.h"

#define DIGITS "0123456789"

bool reach_allows_escape(const char *body)
{
    static const char *const unsafe[] = {
        "%",  /* leaves UTF-8, after which a byte within a character can be a control */
        "\\", /* ends a string that was dropped */
        " G", /* has keys send 8-bit controls */
        "#7", /* prints the screen */
        "G",  /* rxvt's graphics, whose reply ends with Enter */
        "l",  /* locks the rows above the cursor */
    };
    TABLE_EACH(start, unsafe)
        if (after_prefix(body, *start))
            return false;
    return true;
}

static bool has_unsafe_mode(const struct sequence *sequence)
{
    static const unsigned unsafe[] = {
        2,
        38, /* other emulations, with other grammars, in which harmless sequences print */
        3,
        40, /* the window's width */
        46, /* logging to a file */
        1041,
        1044,
        5522,               /* the clipboard, and kitty's access to it */
        1043,               /* a bell raises the window */
        SEQUENCE_MAX_VALUE, /* may overflow into any of those */
    };
    for (unsigned i = 0; i < sequence->count; i++)
        TABLE_EACH(mode, unsafe)
            if (sequence->numbers[i] == *mode)
                return true;
    return false;
}

/* Reports of the size, and the stack of titles. Some terminals take each further number for another operation. */
static bool is_safe_window_operation(const struct sequence *sequence)
{
    unsigned operation = sequence->numbers[0];
    if (!sequence_is(sequence, "t") || sequence->count > 3 || sequence_number(sequence, 1) > 2 ||
        sequence_number(sequence, 2) > 2)
        return false;
    return operation == 14 || operation == 16 || operation == 18 || operation == 22 || operation == 23;
}

bool reach_allows_control(struct slice body)
{
    struct sequence sequence;
    char final = body.data[body.len - 1];
    if (final == 'm')
        return true; /* a style may have any number of parts */
    if (!sequence_parse(body, &sequence))
        return false;
    /* The printer; checksums that read the user's screen; the window's size; the Linux console's settings. */
    if (strchr("iy|]", final))
        return false;
    if (final == 't')
        return is_safe_window_operation(&sequence);
    if (sequence_is(&sequence, "?h") || sequence_is(&sequence, "?l"))
        return !has_unsafe_mode(&sequence);
    return !sequence_is(&sequence, "\"p"); /* another emulation */
}

/* Reads the number at the start of a command, which a ";" or the end must follow. */
static bool take_number(const char **body, unsigned *ret)
{
    size_t len = strspn(*body, DIGITS);
    uint64_t number;
    if (((*body)[len] != ';' && (*body)[len] != '\0') || !slice_to_uint((struct slice){ *body, len }, 99999, &number))
        return false;
    *body += len + ((*body)[len] == ';');
    *ret = (unsigned)number;
    return true;
}

static bool is_color_name(struct slice name)
{
    static const char *const names[] = { "foreground", "background",  "selection_foreground", "selection_background",
                                         "cursor",     "cursor_text", "visual_bell" };
    TABLE_EACH(known, names)
        if (slice_is(name, *known))
            return true;
    uint64_t index;
    return slice_to_uint(name, 255, &index);
}

/* The reply to kitty's colour command repeats the names in it, and may arrive at the user's shell. */
static bool names_only_colors(struct slice body)
{
    struct slice field, name;
    while (slice_take_field(&body, ';', &field))
        if (!slice_take_field(&field, '=', &name) || !is_color_name(name))
            return false;
    return true;
}

bool reach_allows_command(const char *body, bool *ret_is_clipboard)
{
    static const struct {
        unsigned first, last;
    } safe_commands[] = {
        { 0, 2 },     /* the title */
        { 4, 5 },     /* the palette */
        { 8, 8 },     /* links */
        { 10, 19 },   /* colours */
        { 22, 22 },   /* the pointer's shape */
        { 66, 66 },   /* text of another size */
        { 99, 99 },   /* notifications */
        { 104, 119 }, /* resetting colours */
        { 133, 133 }, /* marks at a prompt */
    };
    unsigned command;
    if (!take_number(&body, &command))
        return false;
    *ret_is_clipboard |= command == 52 || command == 5522;
    /* 9 is a notification, or a progress bar as 9;4. ConEmu's other numbers there run programs. */
    if (command == 9)
        return body[strspn(body, DIGITS)] != ';' || after_prefix(body, "4;");
    if (command == 21)
        return names_only_colors(slice_of(body));
    if (command == 777)
        return after_prefix(body, "notify;") != NULL;
    TABLE_EACH(range, safe_commands)
        if (command >= range->first && command <= range->last)
            return true;
    return false;
}
