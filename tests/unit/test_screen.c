#include "unit.h"

#include "../fuzz/screen_pair.h"

static struct screen *screen_after(unsigned rows, unsigned columns, const char *output)
{
    struct screen *screen = screen_new(rows, columns);
    show(screen, slice_of(output));
    return screen;
}

static void free_screen(struct screen **screen)
{
    screen_free(*screen);
}
#define AUTO_SCREEN CLEANUP(free_screen)

static void assert_transcript(struct screen *screen, const char *expected)
{
    AUTO_BUF struct buf lines = { 0 };
    screen_transcribe(screen, &lines);
    assert_string_equal(buf_str(&lines), expected);
}

static void test_output_leaves_what_a_terminal_would_show(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "1\r\n2\r\n3\r\n4\r\n5", "1\r\n2\r\n3\r\n4\r\n5\r\n" },
        { "a line of several rows, which scrolls\r\n", "a line of several rows, which scrolls\r\n" },
        { "1234567世界", "1234567世界\r\n" },
        { "\r\nold\033[H12345678\033[K\033[J", "12345678\r\n" },
        { "世界\033[2Gx", " x界\r\n" },
        { "🥲\033[3Gx", "🥲x\r\n" },
        { "1234567e\314\201", "1234567e\314\201\r\n" },
        { "\033[?7l1234567890", "12345670\r\n" },
        { "a\tb\033[2G\033[2@c", "ac\r\n" },
        { "abcdef\033[2G\033[2P\033[4h世", "a世def\r\n" },
        { "-\033[3b\033(0lq\033(Bq", "----┌─q\r\n" },
        { "\033[2ma\033[22;91mb\033[38;5;1mc\033[38:2::1:2:3md",
          "\033[0;2ma\033[0;91mb\033[0;38;5;1mc\033[0;38;2;1;2;3md\033[0m\r\n" },
        { "a\033[44m\033[K", "a\033[0;44m\033[K\033[0m\r\n" },
        { "top\033[2;3r\033[3Ha\r\nb\r\nc\033[9Ad", "top\r\nbd\r\nc\r\n" },
        { "1\r\n2\033[H\033[M", "2\r\n" },
        { "a\033[s\r\nb\033[uc", "ac\r\nb\r\n" },
        { "sh\033[?1049h\033[Hvi\n\n\n\n\033[?1049l!", "sh!\r\n" },
        { "1\r\n2\r\n3\r\n4\033[3J", "2\r\n3\r\n4\r\n" },
        { "1\r\n2\r\n3\r\n4\033cnew", "new\r\n" },
        { "a\033Pq#0~~\033\\\033]52;c;?\a\377b", "a\357\277\275b\r\n" },
        { "\033[99999999999;0;0r\033[99999999999@\033[99999999999b\033[99999999999Sa", "\r\n\r\n\r\na\r\n" },
    };
    TABLE_EACH(each, cases) {
        AUTO_SCREEN struct screen *screen = screen_after(3, 8, (*each)[0]);
        assert_transcript(screen, (*each)[1]);
    }
}

static void test_questions_are_answered(UNUSED void **state)
{
    AUTO_SCREEN struct screen *screen = screen_after(5, 20, "\033[?2004h\033[3;4H");
    AUTO_BUF struct buf answers = { 0 };
    screen_feed(screen, slice_of("\033[6n\033[?2004$p\033[?9999$p\033[18t\033[?u\033[21t\033[c"), &answers);
    assert_string_equal(answers.data, "\033[3;4R\033[?2004;1$y\033[?9999;0$y\033[8;5;20t\033[?62;22c");
}

static void test_a_resize_loses_no_text_and_keeps_the_cursor_with_it(UNUSED void **state)
{
    static const unsigned sizes[][2] = { { 4, 7 }, { 1, 1 }, { 50, 200 }, { 2, 9 }, { 100000, 100000 }, { 0, 0 } };
    TABLE_EACH(size, sizes) {
        AUTO_SCREEN struct screen *screen =
            screen_after(4, 20, "first 世界 line\r\nthe second one wraps at 20\r\n$ \033[?1049hvi");
        screen_resize(screen, (*size)[0], (*size)[1]);
        show(screen, slice_of("\033[?1049lls"));
        screen_resize(screen, 4, 20);
        assert_transcript(screen, "first 世界 line\r\nthe second one wraps at 20\r\n$ ls\r\n");
    }
}

static void test_the_scrollback_is_bounded_in_lines_and_in_bytes(UNUSED void **state)
{
    AUTO_SCREEN struct screen *screen = screen_new(1, 1000);
    AUTO_BUF struct buf output = { 0 }, lines = { 0 };
    for (unsigned i = 1; i <= 3 * SCREEN_SCROLLBACK_LINES; i++)
        buf_printf(&output, "%u\r\n", i);
    show(screen, buf_slice(&output));
    screen_transcribe(screen, &lines);
    assert_string_equal(lines.data, strstr(output.data, "\n20001\r") + 1);

    for (unsigned i = 0; i < 1500; i++)
        show(screen, slice_of("𝄞\033[999b\r\n"));
    assert_in_range(history_rows(&screen->history, 0, UINT64_MAX).len, SCREEN_SCROLLBACK_BYTES - 5000,
                    SCREEN_SCROLLBACK_BYTES);
}

static void test_a_paint_keeps_the_users_own_lines(UNUSED void **state)
{
    AUTO_SCREEN struct screen *job = screen_after(4, 20, "wiped\r\n\n\n\n\033[3J\033[Hone\r\n");
    AUTO_SCREEN struct screen *terminal = screen_after(4, 20, "a\r\nb\r\nc\r\n$ attach\r\n");
    paint_on(job, &(struct screen_view){ 0 }, terminal, true);
    assert_transcript(terminal, "a\r\nb\r\nc\r\n$ attach\r\none\r\n");
    assert_null(difference(job, terminal));
}

static void test_a_viewer_that_began_below_a_prompt_catches_up_after_a_stall(UNUSED void **state)
{
    AUTO_SCREEN struct screen *job = screen_after(5, 20, "1\r\n2\r\n\344\270");
    AUTO_SCREEN struct screen *terminal = screen_after(5, 20, "a\r\n$ run\r\n1\r\n2\r\n\344\270");
    struct screen_view view = { 0 };
    screen_mark(job, &view);
    show(job, slice_of("\226\r\n4\r\n5\r\n6\r\n\033[3"));
    paint_on(job, &view, terminal, true);
    show(terminal, slice_of("1m7"));
    assert_transcript(terminal, "a\r\n$ run\r\n1\r\n2\r\n世\r\n4\r\n5\r\n6\r\n\033[0;31m7\033[0m\r\n");
}

static void test_a_smaller_viewer_sees_the_cursors_row(UNUSED void **state)
{
    AUTO_SCREEN struct screen *job = screen_after(6, 20, "1\r\n2\r\n3\r\n4 wide 世界\r\n5\r\n6\033[4H");
    AUTO_SCREEN struct screen *terminal = screen_new(2, 8);
    paint_on(job, &(struct screen_view){ 0 }, terminal, false);
    assert_transcript(terminal, "4 wide\r\n5\r\n");
    assert_int_equal(terminal->cursor.row, 0);
}

static void test_a_paint_sends_only_what_changed_and_no_reports_to_a_bystander(UNUSED void **state)
{
    AUTO_SCREEN struct screen *job = screen_after(3, 20, "\033[?1004;2004hone\r\ntwo\r\nthree");
    struct screen_view view = { 0 };
    AUTO_BUF struct buf first = { 0 }, second = { 0 }, resuming = { 0 };
    screen_paint(job, &view, 3, 20, false, &first);
    assert_contains(first.data, "\033[?2004h");
    assert_null(strstr(first.data, "1004"));

    show(job, slice_of("\r\nfour"));
    screen_paint(job, &view, 3, 20, false, &second);
    assert_contains(second.data, "four");
    assert_true(!strstr(second.data, "two") && !strstr(second.data, "three") && !strstr(second.data, "2004"));
    screen_paint(job, &view, 3, 20, true, &resuming);
    assert_contains(resuming.data, "\033[?1004h");
}

static void test_the_size_of_a_viewer_that_types_repeats_no_line(UNUSED void **state)
{
    AUTO_SCREEN struct screen *job = screen_after(6, 20, "1\r\n2\r\n3\r\n4\r\n5\r\n6\r\n7");
    AUTO_SCREEN struct screen *terminal = screen_new(3, 10);
    struct screen_view view = { 0 };
    paint_on(job, &view, terminal, false);
    screen_resize(job, 3, 10);
    paint_on(job, &view, terminal, true);
    assert_transcript(terminal, "1\r\n2\r\n3\r\n4\r\n5\r\n6\r\n7\r\n");

    screen_resize(terminal, 2, 10);
    screen_resize(job, 2, 10);
    paint_on(job, &view, terminal, true);
    assert_transcript(terminal, "1\r\n2\r\n3\r\n4\r\n5\r\n6\r\n7\r\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_output_leaves_what_a_terminal_would_show),
        cmocka_unit_test(test_questions_are_answered),
        cmocka_unit_test(test_a_resize_loses_no_text_and_keeps_the_cursor_with_it),
        cmocka_unit_test(test_the_scrollback_is_bounded_in_lines_and_in_bytes),
        cmocka_unit_test(test_a_paint_keeps_the_users_own_lines),
        cmocka_unit_test(test_a_viewer_that_began_below_a_prompt_catches_up_after_a_stall),
        cmocka_unit_test(test_a_smaller_viewer_sees_the_cursors_row),
        cmocka_unit_test(test_a_paint_sends_only_what_changed_and_no_reports_to_a_bystander),
        cmocka_unit_test(test_the_size_of_a_viewer_that_types_repeats_no_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
