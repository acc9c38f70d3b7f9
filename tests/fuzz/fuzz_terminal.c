/* Input: the size of the pieces, and a command's output. What passes holds only whole, harmless sequences. */
#include "fuzz.h"
#include "terminal/filter.h"

static void filter_in_pieces(struct slice output, size_t step, bool drops_questions, struct buf *out)
{
    CLEANUP(terminal_filter_free) struct terminal_filter filter = { .drops_questions = drops_questions };
    while (output.len > 0) {
        terminal_filter_feed(&filter, take_piece(&output, step), out);
        CHECK(filter.held.len <= TERMINAL_SEQUENCE_LIMIT);
    }
    terminal_filter_finish(&filter, out);
}

/* Looks at each ESC by itself, as a terminal would that has lost track of the sequence before it. */
static void check_sequence(const char *text)
{
    CHECK(text[0] && !strchr("_^Xk%\033", text[0]));
    if (text[0] == ']') {
        unsigned long command = strtoul(text + 1, NULL, 10);
        CHECK(text[1] >= '0' && text[1] <= '9' && strpbrk(text, "\a\033"));
        CHECK(command != 52 && command != 50 && command < 1000);
    } else if (text[0] == 'P') {
        CHECK(text[1 + strspn(text + 1, "0123456789;")] == 'q' && strstr(text, "\033\\"));
    } else if (text[0] == '[') {
        char final = text[1 + strspn(text + 1, " !\"#$%&'()*+,-./0123456789:;<=>?")];
        CHECK(final >= '@' && final <= '~' && !strchr("iy|", final));
        CHECK(final != 't' || (strtoul(text + 1, NULL, 10) != 20 && strtoul(text + 1, NULL, 10) != 21));
    }
}

static void check_no_reporting_mode(const char *numbers)
{
    for (; *numbers < '@'; numbers++) {
        unsigned long mode = strchr("?;:", *numbers) ? strtoul(numbers + 1, NULL, 10) : 0;
        CHECK(mode != 9 && (mode < 1000 || mode > 1016) && mode != 2031 && mode != 2048);
    }
}

static void check_no_question(const char *text)
{
    CHECK(text[0] != 'Z');
    if (text[0] == ']') {
        unsigned long command = strtoul(text + 1, NULL, 10);
        CHECK(command != 9 && command != 99 && command != 777);
        CHECK(command <= 2 || command == 8 || command == 66 || text[strcspn(text, "?\a\033")] != '?');
    } else if (text[0] == '[') {
        const char *final = text + 1 + strspn(text + 1, " !\"#$%&'()*+,-./0123456789:;<=>?");
        CHECK(!strchr("cnwxy|", *final) && final[-1] != '$');
        CHECK(text[1] != '>' && text[1] != '=' && (text[1] != '?' || strchr("hlJK", *final)));
        CHECK(*final != 't' || strtoul(text + 1, NULL, 10) >= 22);
        if (text[1] == '?' && *final == 'h')
            check_no_reporting_mode(text + 1);
    }
}

static void check_no_bell(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (after_prefix(at, "\033]"))
            at += 1 + strcspn(at + 1, "\a\033");
        else
            CHECK(*at != '\a');
    }
}

static void check_filter(struct slice input, size_t step, bool drops_questions)
{
    AUTO_BUF struct buf whole = { 0 }, pieces = { 0 }, again = { 0 };
    filter_in_pieces(input, 0, drops_questions, &whole);
    filter_in_pieces(input, step, drops_questions, &pieces);
    CHECK(slice_equal(buf_slice(&whole), buf_slice(&pieces)));

    for (size_t i = 0; i < whole.len; i++) {
        uint8_t byte = (uint8_t)whole.data[i], next = (uint8_t)whole.data[i + 1];
        CHECK(byte != 0x05 && !(byte == 0xc2 && next >= 0x80 && next <= 0x9f));
        CHECK(byte >= 0x80 || next < 0x80 || next > 0x9f);
        if (byte == 0x1b)
            check_sequence(whole.data + i + 1);
        if (byte == 0x1b && drops_questions)
            check_no_question(whole.data + i + 1);
    }
    if (drops_questions)
        check_no_bell(buf_str(&whole));
    filter_in_pieces(buf_slice(&whole), 0, drops_questions, &again);
    CHECK(slice_equal(buf_slice(&whole), buf_slice(&again)));
}

void fuzz(struct slice input)
{
    size_t step = take_choice(&input, 8);
    check_filter(input, step, false);
    check_filter(input, step, true);
}
