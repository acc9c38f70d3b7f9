/* The modes that change no cell: what keys and the mouse send, and how the cursor looks. */
#include "terminal/screen/model.h"

/* Each has the bit of its place here in `switched`. */
static const struct {
    unsigned number;
    bool starts_on;
    bool reports; /* the terminal types without its user */
} switches[] = {
    { 1 },                     /* application cursor keys */
    { 5 },                     /* reverse video */
    { 12 },                    /* a blinking cursor */
    { 25, .starts_on = true }, /* the cursor shows */
    { 1004, .reports = true }, /* focus */
    { 1007 },                  /* the wheel sends cursor keys */
    { 2004 },                  /* bracketed paste */
    { 2027 },                  /* grapheme clusters */
    { 2031, .reports = true }, /* the colour scheme */
    { 2048, .reports = true }, /* the size */
};

static bool is_mouse(unsigned number)
{
    return number == 9 || (number >= 1000 && number <= 1003);
}

static bool is_mouse_encoding(unsigned number)
{
    return number == 1005 || number == 1006 || number == 1015 || number == 1016;
}

void modes_set(struct screen_modes *modes, unsigned number, bool is_on)
{
    if (is_mouse(number))
        modes->mouse = is_on ? number : 0;
    else if (is_mouse_encoding(number) && (is_on || modes->mouse_encoding == number))
        modes->mouse_encoding = is_on ? number : 0;
    else if (number == 66)
        modes->has_application_keypad = is_on;
    for (size_t i = 0; i < ARRAY_LEN(switches); i++)
        if (number == switches[i].number)
            modes->switched = is_on != switches[i].starts_on ? modes->switched | 1U << i : modes->switched & ~(1U << i);
}

bool modes_get(const struct screen_modes *modes, unsigned number, bool *ret_is_on)
{
    for (size_t i = 0; i < ARRAY_LEN(switches); i++) {
        if (number == switches[i].number) {
            *ret_is_on = (modes->switched >> i & 1) != switches[i].starts_on;
            return true;
        }
    }
    *ret_is_on = number == modes->mouse || number == modes->mouse_encoding;
    return is_mouse(number) || is_mouse_encoding(number);
}

void modes_change_keyboard(struct screen_modes *modes, const struct sequence *sequence)
{
    struct screen_keyboard *keyboard = &modes->keyboards[modes->is_alternate];
    uint8_t flags = (uint8_t)sequence->numbers[0];
    if (sequence->leader == '>') {
        if (keyboard->depth == SCREEN_KEYBOARD_DEPTH)
            memmove(keyboard->flags, keyboard->flags + 1, keyboard->depth--);
        keyboard->flags[++keyboard->depth] = flags;
    } else if (sequence->leader == '<') {
        /* A pop of more than was pushed clears all flags. */
        for (unsigned count = MIN(sequence->numbers[0] ?: 1, keyboard->depth + 1U); count > 0; count--) {
            keyboard->flags[keyboard->depth] = 0;
            if (keyboard->depth > 0)
                keyboard->depth--;
        }
    } else {
        uint8_t *current = &keyboard->flags[keyboard->depth];
        unsigned how = sequence_number(sequence, 1);
        *current = (uint8_t)(how == 2 ? *current | flags : how == 3 ? *current & ~flags : flags);
    }
}

void modes_drop_reports(struct screen_modes *modes)
{
    TABLE_EACH(mode, switches)
        if (mode->reports)
            modes_set(modes, mode->number, false);
}

void modes_paint_keyboard(struct screen_keyboard *shown, const struct screen_keyboard *wanted, struct buf *out)
{
    if (memcmp(shown, wanted, sizeof *shown) == 0)
        return;
    if (shown->depth > 0)
        buf_printf(out, CSI "<%uu", shown->depth);
    if (shown->flags[0] != wanted->flags[0])
        buf_printf(out, CSI "=%u;1u", wanted->flags[0]);
    for (unsigned i = 1; i <= wanted->depth; i++)
        buf_printf(out, CSI ">%uu", wanted->flags[i]);
    *shown = *wanted;
}

/* Of modes that exclude each other. */
static void paint_choice(unsigned shown, unsigned wanted, struct buf *out)
{
    if (shown != wanted && shown)
        buf_printf(out, CSI "?%ul", shown);
    if (shown != wanted && wanted)
        buf_printf(out, CSI "?%uh", wanted);
}

void modes_paint(struct screen_modes *shown, const struct screen_modes *wanted, struct buf *out)
{
    if (shown->cursor_shape != wanted->cursor_shape)
        buf_printf(out, CSI "%u q", wanted->cursor_shape);
    for (size_t i = 0; i < ARRAY_LEN(switches); i++)
        if ((shown->switched ^ wanted->switched) & 1U << i)
            buf_printf(out, CSI "?%u%c", switches[i].number,
                       (wanted->switched >> i & 1) != switches[i].starts_on ? 'h' : 'l');
    paint_choice(shown->mouse_encoding, wanted->mouse_encoding, out);
    paint_choice(shown->mouse, wanted->mouse, out);
    if (shown->has_application_keypad != wanted->has_application_keypad)
        buf_add_str(out, wanted->has_application_keypad ? ESC "=" : ESC ">");
    if (shown->other_keys != wanted->other_keys && wanted->other_keys)
        buf_printf(out, CSI ">4;%um", wanted->other_keys);
    else if (shown->other_keys != wanted->other_keys)
        buf_add_str(out, CSI ">4m");
    modes_paint_keyboard(&shown->keyboards[wanted->is_alternate], &wanted->keyboards[wanted->is_alternate], out);

    /* The other screen's flags can be changed only while it shows. */
    struct screen_keyboard hidden = shown->keyboards[!wanted->is_alternate];
    *shown = *wanted;
    shown->keyboards[!wanted->is_alternate] = hidden;
}
