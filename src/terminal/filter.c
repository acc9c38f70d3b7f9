/* The grammar is that of ECMA-48, section 5, and the numbers are those of "XTerm Control Sequences". */
#include "terminal/filter.h"

#include "terminal/questions.h"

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

/* Reads the number at the start of a sequence's body, which a ";" or `end` must follow. */
static bool take_number(const char **body, char end, unsigned *ret)
{
    size_t len = strspn(*body, DIGITS);
    uint64_t number;
    if (((*body)[len] != ';' && (*body)[len] != end) || !slice_to_uint((struct slice){ *body, len }, 99999, &number))
        return false;
    *body += len + ((*body)[len] == ';');
    *ret = (unsigned)number;
    return true;
}

static bool is_safe_control(const char *body, char final)
{
    static const unsigned size_reports_and_title_stack[] = { 14, 16, 18, 22, 23 };
    if (final == 'i')
        return false; /* the printer */
    if (final != 't')
        return true;
    unsigned operation;
    if (!take_number(&body, final, &operation))
        return false;
    TABLE_EACH(safe, size_reports_and_title_stack)
        if (operation == *safe)
            return true;
    return false;
}

static bool is_safe_command(const char *body, bool *ret_is_clipboard)
{
    static const struct {
        unsigned first, last;
    } safe_commands[] = {
        { 0, 2 },     /* the title */
        { 4, 5 },     /* the palette */
        { 8, 8 },     /* links */
        { 10, 19 },   /* colours */
        { 21, 22 },   /* colours, and the pointer's shape */
        { 66, 66 },   /* text of another size */
        { 99, 99 },   /* notifications */
        { 104, 119 }, /* resetting colours */
        { 133, 133 }, /* marks at a prompt */
    };
    unsigned command;
    if (!take_number(&body, '\0', &command))
        return false;
    *ret_is_clipboard |= command == 52 || command == 5522;
    /* 9 is a notification, or a progress bar as 9;4. ConEmu's other numbers there run programs. */
    if (command == 9)
        return body[strspn(body, DIGITS)] != ';' || after_prefix(body, "4;");
    if (command == 777)
        return after_prefix(body, "notify;") != NULL;
    TABLE_EACH(range, safe_commands)
        if (is_between(command, range->first, range->last))
            return true;
    return false;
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

static bool is_dropped_control(const struct terminal_filter *filter, uint8_t byte)
{
    return byte == ENQ || (byte == BEL && filter->drops_questions);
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
    /* ESC % leaves UTF-8, after which a byte within a character can be a control. */
    return first != '%' && first != '\\';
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
    bool is_safe = is_safe_control(held_body(filter), (char)byte);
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
    bool is_safe = filter->held.data[1] == ']' && is_safe_command(held_body(filter), &filter->dropped_clipboard) &&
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
