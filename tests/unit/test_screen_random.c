/* A terminal that is painted for a while, and then gets the job's bytes again, ends as one that got them all. */
#include "unit.h"

#include "../fuzz/screen_pair.h"

#define PICK(pieces) (pieces)[below(ARRAY_LEN(pieces))]

enum {
    SEEDS = 400,
    ROWS = 6,
    COLUMNS = 12
};

/* Those on which libvterm's own screen agrees with xterm. "#" stands for a small number. */
static const char *const common_pieces[] = {
    "a",
    "word ",
    "a line that is longer than a row",
    "é",
    "\r\n",
    "\r\n",
    "\r\n\r\n\r\n",
    "\r",
    "\r\t",
    "\033[#;#H",
    "\r\033[#A",
    "\r\033[#B",
    "\r\033[#C",
    "\033[#G\033[K",
    "\r\033[#@",
    "\r\033[#P",
    "\r\033[#L",
    "\r\033[#M",
    "\r\033[J",
    "\r\033[2J",
    "\r\033M",
    "\033[m",
    "\033[1m",
    "\033[3;4m",
    "\033[7m",
    "\033[3#m",
    "\033[38;5;1#m",
    "\033[48;2;#;#;#m",
    "\033(0lqk\033(B",
    "\033[?25l",
    "\033[?25h",
    "\033]2;title #\a",
};
static const char *const other_pieces[] = {
    "e\314\201",
    "😀",
    "世界",
    "\b",
    "\t",
    "\n",
    "\033[2m",
    "\033[4:3;58:5:#m",
    "\033[22m",
    "\033[10#m",
    "\033[#X",
    "\033[1K",
    "\033[1J",
    "\033[#S",
    "\033[#T",
    "x\033[#b",
    "\033[#;#r",
    "\033[r",
    "\033[?6h",
    "\033[?6l",
    "\033[?7l",
    "\033[?7h",
    "\033[4h",
    "\033[4l",
    "\0337",
    "\0337word\r\n\0338",
    "\033)0\016",
    "\017",
    "\033[?1049h",
    "\033[?1049l",
    "\033[?1h\033=",
    "\033[?1l\033>",
    "\033[?1002;1006h",
    "\033[?1002l",
    "\033[?1004;2004;2031h",
    "\033[?1004l",
    "\033[>4;2m",
    "\033[# q",
    "\033[>#u\033[=#;2u",
    "\033[<u",
    "\033[?69h\033[#;1#s",
    "\033[?69l",
    "\033[3J",
    "\033Pq#0~~\033\\",
    "\033]52;c;?\a",
};

static uint64_t random_state;

static unsigned below(unsigned limit)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)((random_state >> 33) % limit);
}

static void make_output(bool is_common, struct buf *out)
{
    for (unsigned count = 0; count < 150; count++) {
        const char *piece = is_common || below(2) ? PICK(common_pieces) : PICK(other_pieces);
        for (; *piece; piece++)
            buf_add(out, *piece == '#' ? &"01234567"[below(8)] : piece, 1);
    }
}

/* Plays the output to a viewer that keeps falling behind and catching up, and appends what its terminal gets. */
static void play(struct screen *job, struct slice output, struct buf *shown)
{
    CLEANUP(terminal_filter_free) struct terminal_filter filter = { 0 };
    struct screen_view view = { 0 };
    bool is_in_step = false;
    while (output.len > 0) {
        struct slice piece = { 0 };
        size_t len = 1 + below(60);
        slice_take(&output, MIN(len, output.len), &piece);
        show(job, piece);
        AUTO_BUF struct buf sent = { 0 };
        unsigned choice = output.len > 0 ? below(3) : 0;
        if (is_in_step)
            buf_add(&sent, piece.data, piece.len);
        if (is_in_step && choice == 1)
            screen_mark(job, &view);
        else if (!is_in_step && choice < 2)
            screen_paint(job, &view, ROWS, COLUMNS, choice == 0, &sent);
        is_in_step = is_in_step ? choice != 1 : choice == 0;
        terminal_filter_feed(&filter, buf_slice(&sent), shown);
    }
}

static void test_a_viewer_ends_in_the_state_of_the_job(UNUSED void **state)
{
    for (unsigned seed = 0; seed < 5 * SEEDS; seed++) {
        random_state = seed;
        AUTO_BUF struct buf output = { 0 }, shown = { 0 };
        struct screen *job = screen_new(ROWS, COLUMNS), *terminal = screen_new(ROWS, COLUMNS);
        make_output(false, &output);
        play(job, buf_slice(&output), &shown);
        show(terminal, buf_slice(&shown));
        if (difference(job, terminal))
            fail_msg("seed %u: not the same: %s", seed, difference(job, terminal));
        screen_free(job);
        screen_free(terminal);
    }
}

static void describe_color(const VTermColor *color, struct buf *out)
{
    if (color->type & VTERM_COLOR_DEFAULT_MASK)
        buf_add_str(out, " default");
    else if (VTERM_COLOR_IS_INDEXED(color))
        buf_printf(out, " %u", color->indexed.idx);
    else
        buf_printf(out, " %u,%u,%u", color->rgb.red, color->rgb.green, color->rgb.blue);
}

static void describe_cell(VTerm *terminal, VTermPos position, struct buf *out)
{
    VTermScreenCell cell;
    vterm_screen_get_cell(vterm_obtain_screen(terminal), position, &cell);
    buf_printf(out, "\n%d,%d", position.row, position.col);
    describe_color(&cell.bg, out);
    if (cell.chars[0] <= ' ')
        return;
    describe_color(&cell.fg, out);
    buf_printf(out, " %x %u%u%u%u", cell.chars[0], cell.attrs.bold, cell.attrs.italic, cell.attrs.underline,
               cell.attrs.reverse);
}

/* The cells and the cursor that libvterm's own screen has after these bytes. */
static void describe(struct slice bytes, struct buf *out)
{
    VTerm *terminal = vterm_new(ROWS, COLUMNS);
    vterm_set_utf8(terminal, true);
    vterm_screen_reset(vterm_obtain_screen(terminal), true);
    vterm_input_write(terminal, bytes.data, bytes.len);
    VTermPos cursor;
    vterm_state_get_cursorpos(vterm_obtain_state(terminal), &cursor);
    buf_printf(out, "cursor %d,%d", cursor.row, cursor.col);
    for (int i = 0; i < ROWS * COLUMNS; i++)
        describe_cell(terminal, (VTermPos){ i / COLUMNS, i % COLUMNS }, out);
    vterm_free(terminal);
}

static void test_libvterm_shows_the_same_after_paints_as_after_all_bytes(UNUSED void **state)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        random_state = seed;
        AUTO_BUF struct buf output = { 0 }, shown = { 0 }, expected = { 0 }, actual = { 0 };
        struct screen *job = screen_new(ROWS, COLUMNS);
        make_output(true, &output);
        play(job, buf_slice(&output), &shown);
        screen_free(job);
        describe(buf_slice(&output), &expected);
        describe(buf_slice(&shown), &actual);
        if (!streq(expected.data, actual.data))
            fail_msg("seed %u: %s\nis not\n%s", seed, actual.data, expected.data);
    }
}

/* Without where the lines break, which a paint may change. */
static void transcribe_words(struct screen *screen, struct buf *out)
{
    AUTO_BUF struct buf lines = { 0 };
    screen_transcribe(screen, &lines);
    for (size_t i = 0; i < lines.len; i++)
        if (lines.data[i] > ' ')
            buf_add_char(out, lines.data[i]);
}

static void test_each_line_reaches_a_viewer_of_another_size_once(UNUSED void **state)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        random_state = seed;
        unsigned rows = 1 + below(2 * ROWS);
        struct screen *job = screen_new(ROWS, COLUMNS), *terminal = screen_new(rows, 2 + below(2 * COLUMNS));
        struct screen_view view = { 0 };
        AUTO_BUF struct buf line = { 0 }, expected = { 0 }, actual = { 0 };
        show(terminal, slice_of("$mine\r\n"));
        buf_add_str(&expected, "$mine");
        for (unsigned i = 0; i < 100; i++) {
            buf_printf(&line, below(4) ? "%u\r\n" : "%u-and-so-on-past-the-edge\r\n", i);
            show(job, buf_slice(&line));
            buf_add(&expected, line.data, line.len - 2);
            buf_consume(&line, line.len);
            if (below(3) == 0)
                paint_on(job, &view, terminal, false);
        }
        show(job, slice_of("\n\n\n\n\n\n"));
        paint_on(job, &view, terminal, false);
        transcribe_words(terminal, &actual);
        assert_string_equal(actual.data, expected.data);
        screen_free(job);
        screen_free(terminal);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_viewer_ends_in_the_state_of_the_job),
        cmocka_unit_test(test_libvterm_shows_the_same_after_paints_as_after_all_bytes),
        cmocka_unit_test(test_each_line_reaches_a_viewer_of_another_size_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
