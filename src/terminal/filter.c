/* The grammar is that of ECMA-48, section 5. reach.c and questions.c judge the sequences that this finds. */
#include "terminal/filter.h"

#include "terminal/questions.h"
#include "terminal/reach.h"

#define DIGITS "0123456789"
#define STRING_TERMINATOR "\033\\"

enum {
    ENQ = 0x05, /* has the terminal type its answerback message */
    BEL = 0x07,
    CAN = 0x18,
    SUB = 0x1a,
    ESC = 0x1b,
    DEL = 0x7f,
    INTRODUCER_BYTES = 2, /* ESC and the byte that says which kind of sequence follows */
};

static bool is_between(unsigned value, unsigned first, unsigned last)
{
    return value >= first && value <= last;
}

/* Terminals take these for ESC and a letter, in one byte or as the characters U+0080 to U+009F. */
static bool is_c1(uint8_t byte)
{
    return is_between(byte, 0x80, 0x9f);
}

static void hold(struct terminal_filter *filter, uint8_t byte)
{
    if (filter->held.len < TERMINAL_SEQUENCE_LIMIT)
        buf_add_char(&filter->held, (char)byte);
    else
        filter->is_spoiled = true;
}

static const char *held_body(const struct terminal_filter *filter)
{
    return filter->held.data + INTRODUCER_BYTES;
}

/* Ends the held sequence, which is passed on or dropped. */
static void release(struct terminal_filter *filter, bool is_safe, struct buf *out)
{
    if (is_safe && !filter->is_spoiled)
        buf_add(out, filter->held.data, filter->held.len);
    buf_consume(&filter->held, filter->held.len);
    filter->is_spoiled = false;
    filter->state = TERMINAL_GROUND;
}

/* CAN has nothing to cancel in what is passed on, and some terminals draw it. */
static bool is_dropped_control(const struct terminal_filter *filter, uint8_t byte)
{
    return byte == ENQ || byte == CAN || (byte == BEL && filter->drops_questions);
}

static void in_ground(struct terminal_filter *filter, uint8_t byte, struct buf *out)
{
    if (byte == ESC || is_between(byte, 0xc2, 0xf4)) {
        filter->state = byte == ESC ? TERMINAL_ESCAPE : TERMINAL_CHARACTER;
        hold(filter, byte);
    } else if (!is_dropped_control(filter, byte) && !is_c1(byte)) {
        buf_add_char(out, (char)byte);
    }
}

/* Bytes that are not UTF-8 may be text in the terminal's own encoding. */
static void release_as_bytes(struct terminal_filter *filter, struct buf *out)
{
    for (size_t i = 0; i < filter->held.len; i++)
        if (!is_c1((uint8_t)filter->held.data[i]))
            buf_add_char(out, filter->held.data[i]);
    release(filter, false, out);
}

/* Whether `byte` can follow `lead`, in a form that is not longer than it needs to be (RFC 3629, section 4). */
static bool is_second_byte(uint8_t lead, uint8_t byte)
{
    return is_between(byte, lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80, lead == 0xf4 ? 0x8f : 0xbf);
}

static void in_character(struct terminal_filter *filter, uint8_t byte, struct buf *out)
{
    uint8_t lead = (uint8_t)filter->held.data[0];
    if (filter->held.len == 1 ? !is_second_byte(lead, byte) : !is_between(byte, 0x80, 0xbf)) {
        if (byte == CAN)
            release(filter, false, out);
        else
            release_as_bytes(filter, out);
        in_ground(filter, byte, out);
        return;
    }
    hold(filter, byte);
    if (filter->held.len == (lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2))
        release(filter, lead != 0xc2 || !is_c1(byte), out);
}

/* Within ESC and CSI sequences a control acts at once, and some bytes end the sequence. True if `byte` was either. */
static bool interrupts(struct terminal_filter *filter, uint8_t byte, struct buf *out)
{
    if (is_between(byte, ' ', '~'))
        return false;
    if (byte == ESC || byte > DEL) {
        release(filter, false, out);
        in_ground(filter, byte, out);
    } else if (byte == CAN || byte == SUB) {
        release(filter, false, out);
    } else if (!is_dropped_control(filter, byte) && byte != DEL) {
        buf_add_char(out, (char)byte);
    }
    return true;
}

static bool is_safe_escape(const struct terminal_filter *filter)
{
    char first = filter->held.data[1];
    /* ESC Z asks which terminal this is, and ESC g is screen's bell. */
    if (filter->drops_questions && (first == 'Z' || first == 'g'))
        return false;
    return reach_allows_escape(filter->held.data + 1);
}

static void in_escape(struct terminal_filter *filter, uint8_t byte, struct buf *out)
{
    if (interrupts(filter, byte, out))
        return;
    hold(filter, byte);
    bool is_introducer = filter->held.len == INTRODUCER_BYTES;
    /* "k" begins a window's name in screen and tmux. */
    if (is_introducer && strchr("]P_^Xk", byte))
        filter->state = TERMINAL_STRING;
    else if (is_introducer && byte == '[')
        filter->state = TERMINAL_CONTROL;
    else if (byte >= '0')
        release(filter, is_safe_escape(filter), out);
}

static void in_control(struct terminal_filter *filter, uint8_t byte, struct buf *out)
{
    if (interrupts(filter, byte, out))
        return;
    hold(filter, byte);
    if (byte < '@')
        return;
    bool is_safe = reach_allows_control(slice_of(held_body(filter)));
    if (is_safe && filter->drops_questions && !filter->is_spoiled)
        questions_strip_control(slice_of(held_body(filter)), out);
    release(filter, is_safe && !filter->drops_questions, out);
}

/* A string is passed on only as valid UTF-8 without controls, which is what the filter leaves of plain text. */
static bool is_plain_text(const char *text)
{
    struct terminal_filter inner = { 0 };
    AUTO_BUF struct buf kept = { 0 };
    terminal_filter_feed(&inner, slice_of(text), &kept);
    terminal_filter_finish(&inner, &kept);
    terminal_filter_free(&inner);
    return streq(buf_str(&kept), text);
}

static void end_string(struct terminal_filter *filter, const char *terminator, struct buf *out)
{
    bool is_safe = filter->held.data[1] == ']' && reach_allows_command(held_body(filter), &filter->dropped_clipboard) &&
                   is_plain_text(held_body(filter));
    if (filter->drops_questions && questions_has_command(held_body(filter)))
        is_safe = false;
    buf_add_str(&filter->held, terminator);
    release(filter, is_safe, out);
}

static void in_string(struct terminal_filter *filter, uint8_t byte, struct buf *out)
{
    if (byte == ESC) {
        filter->state = TERMINAL_STRING_END;
    } else if (byte == BEL) {
        end_string(filter, "\a", out);
    } else if (byte == CAN || byte == SUB || byte == '\n') {
        /* Ending at a line keeps a string that is never closed from swallowing all later output. */
        filter->is_spoiled = true;
        end_string(filter, "", out);
        if (byte == '\n')
            buf_add_char(out, '\n');
    } else if (byte < ' ' || byte == DEL) {
        filter->is_spoiled = true;
    } else if (byte == 'q' && filter->held.data[1] == 'P' && !filter->is_spoiled &&
               !held_body(filter)[strspn(held_body(filter), DIGITS ";")]) {
        hold(filter, byte);
        bool is_whole = !filter->is_spoiled;
        release(filter, true, out);
        filter->state = is_whole ? TERMINAL_SIXEL : TERMINAL_GROUND;
    } else {
        hold(filter, byte);
    }
}

static void at_string_end(struct terminal_filter *filter, uint8_t byte, struct buf *out)
{
    filter->is_spoiled |= byte != '\\';
    end_string(filter, STRING_TERMINATOR, out);
    if (byte == '\\')
        return;
    in_ground(filter, ESC, out);
    in_escape(filter, byte, out);
}

/* An image is too large to hold. It is closed here at its first ESC, whatever follows that. */
static void in_sixel(struct terminal_filter *filter, uint8_t byte, struct buf *out)
{
    if (is_between(byte, ' ', '~')) {
        buf_add_char(out, (char)byte);
    } else if (byte != '\r' && byte != '\n') {
        buf_add_str(out, STRING_TERMINATOR);
        filter->state = TERMINAL_GROUND;
        in_ground(filter, byte, out);
    }
}

static bool is_plain_byte(char byte)
{
    return is_between((uint8_t)byte, ' ', '~') || byte == '\r' || byte == '\n';
}

static size_t count_plain_bytes(struct slice bytes)
{
    size_t count = 0;
    while (count < bytes.len && is_plain_byte(bytes.data[count]))
        count++;
    return count;
}

void terminal_filter_feed(struct terminal_filter *filter, struct slice bytes, struct buf *out)
{
    static void (*const steps[])(struct terminal_filter *, uint8_t, struct buf *) = {
        [TERMINAL_GROUND] = in_ground,   [TERMINAL_CHARACTER] = in_character, [TERMINAL_ESCAPE] = in_escape,
        [TERMINAL_CONTROL] = in_control, [TERMINAL_STRING] = in_string,       [TERMINAL_STRING_END] = at_string_end,
        [TERMINAL_SIXEL] = in_sixel,
    };
    while (bytes.len > 0) {
        size_t plain = filter->state == TERMINAL_GROUND ? count_plain_bytes(bytes) : 0;
        struct slice piece = { 0 };
        slice_take(&bytes, MAX(plain, 1), &piece);
        if (plain > 0)
            buf_add(out, piece.data, piece.len);
        else
            steps[filter->state](filter, (uint8_t)piece.data[0], out);
    }
}

bool terminal_filter_is_between(const struct terminal_filter *filter)
{
    return filter->state != TERMINAL_SIXEL;
}

void terminal_filter_finish(struct terminal_filter *filter, struct buf *out)
{
    if (filter->state == TERMINAL_SIXEL)
        buf_add_str(out, STRING_TERMINATOR);
    if (filter->state == TERMINAL_CHARACTER)
        release_as_bytes(filter, out);
    release(filter, false, out);
}

void terminal_filter_free(struct terminal_filter *filter)
{
    buf_free(&filter->held);
}
