#include "unit.h"

#include "base/terminal_state.h"
#include "terminal/filter.h"

static void assert_filtered(const char *output, bool drops_questions, const char *expected)
{
    CLEANUP(terminal_filter_free) struct terminal_filter filter = { .drops_questions = drops_questions };
    AUTO_BUF struct buf kept = { 0 };
    terminal_filter_feed(&filter, slice_of(output), &kept);
    assert_string_equal(buf_str(&kept), expected);
}

static void test_a_replay_neither_asks_nor_rings(UNUSED void **state)
{
    static const char *const questions[] = {
        "\033[c",
        "\033[>c",
        "\033[6n",
        "\033[?996n",
        "\033[?2026$p",
        "\033[>0q",
        "\033[18t",
        "\033[?u",
        "\033[>1u",
        "\033[?4m",
        "\033[?1;1S",
        "\033[x",
        "\033Z",
        "\033]11;?\a",
        "\033]4;1;?\033\\",
        "\033]99;p=?;\033\\",
        "\033[?1004h",
        "\033[?1003;1006h",
        "\033[?2031h",
        "\033[?2048h",
        "\a",
        "\033]9;done\a",
        "\033]777;notify;a;b\a",
    };
    TABLE_EACH(question, questions) {
        assert_filtered(*question, false, *question);
        assert_filtered(*question, true, "");
    }
    const char *drawing = "\033[1;38:5:2mé\033[2A\033[K\033[?25l\0337\033]0;why?\a\033]8;;https://a.test/?q\033\\";
    assert_filtered(drawing, true, drawing);
    assert_filtered("\033[?1004;25h", true, "\033[?25h");
}

static void test_sequences_that_reach_beyond_the_screen_are_dropped(UNUSED void **state)
{
    /* Each beside a harmless one of its kind. */
    static const char *const pairs[][2] = {
        { "\033[1;1;1;1;1;1*y", "\033[6n" },
        { "\033[?25;03h", "\033[?25;7h" },
        { "\033[?4294967299h", "\033[?9001h" },
        { "\033[?2l", "\033[?1l" },
        { "\033[132$|", "\033[?7$p" },
        { "\033[18;21t", "\033[22;0;0t" },
        { "\033[12;2]", "\033[12;2H" },
        { "\033G", "\033M" },
        { "\033]21;reboot=?\a", "\033]21;cursor=?;7=red\a" },
    };
    TABLE_EACH(pair, pairs) {
        assert_filtered((*pair)[0], false, "");
        assert_filtered((*pair)[1], false, (*pair)[1]);
    }
}

static void test_our_own_sequences_must_wait_only_for_an_image(UNUSED void **state)
{
    CLEANUP(terminal_filter_free) struct terminal_filter filter = { 0 };
    AUTO_BUF struct buf kept = { 0 };
    terminal_filter_feed(&filter, slice_of("\033Pq#0~"), &kept);
    assert_false(terminal_filter_is_between(&filter));
    terminal_filter_feed(&filter, slice_of("\033\\\033[3"), &kept);
    assert_true(terminal_filter_is_between(&filter));
    assert_string_equal(kept.data, "\033Pq#0~\033\\");
}

static void assert_undone_by(const char *output, const char *expected)
{
    struct terminal_state terminal = { 0 };
    AUTO_BUF struct buf undo = { 0 }, again = { 0 };
    terminal_follow(&terminal, slice_of(output));
    terminal_undo(&terminal, &undo);
    assert_string_equal(buf_str(&undo), expected);
    terminal_follow(&terminal, buf_slice(&undo));
    terminal_undo(&terminal, &again);
    assert_string_equal(buf_str(&again), "");
}

static void test_what_is_left_on_is_undone_and_nothing_else(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "plain\r\n\033[2A\033[K\033]0;title\a\033]11;?\033\\\033Pq~\033\\", "" },
        { "\033[?1006;1002h", "\033[?1002l\033[?1006l" },
        { "\033[?1004h\033[?2004h\033[?2031;2048h", "\033[?1004l\033[?2004l\033[?2031l\033[?2048l" },
        { "\033[?1h\033=", "\033[?1l\033>" },
        { "\033[?2026h\033[?25l\033[5 q", "\033[?25h\033[?2026l\033[0 q" },
        { "\033[4h\033[?7l\033[2;5r", "\033[4l\033[?7h\0337\033[r\0338" },
        { "\033[>4;2m", "\033[>4m" },
        { "\033[>1u\033[>3u\033[<u\033[>5u", "\033[<2u" },
        { "\033[=1u", "\033[=0;1u" },
        { "\033[>1u\033[?1049h\033[>1u\033[>1u", "\033[<2u\033[?1049l\033[<1u" },
        { "\033[?1049h\033[>1u\033[?1049l", "\033[?1049h\033[<1u\033[?1049l" },
        { "\033]8;id=1;https://a.test/;\033\\", "\033]8;;\033\\" },
        { "\033]9;4;1;50\a", "\033]9;4;0\033\\" },
        { "\033]10;red;blue\a\033]12;#fff\a\033]112\a", "\033]110\033\\\033]111\033\\" },
        { "\033[22;0t\033]2;vim\a", "\033[23;0t" },
        { "\033[38;5;0m", "\033[0m" },
        { "\033[8m\033[?1049h\033[m", "\033[?1049l\033[0m" },
        { "\033(0\0337\033(B\0338\016", "\033(B\017" },
    };
    TABLE_EACH(each, cases)
        assert_undone_by((*each)[0], (*each)[1]);
}

static void test_output_that_terminals_read_differently_gets_a_full_reset(UNUSED void **state)
{
    static const char *const cases[] = { "\033]0;open", "\033Pq\033[m", "\302\2338m", "\033[8m\033[0é\033[m",
                                         "\033[5i" };
    TABLE_EACH(output, cases) {
        struct terminal_state terminal = { 0 };
        AUTO_BUF struct buf undo = { 0 };
        terminal_follow(&terminal, slice_of(*output));
        terminal_undo(&terminal, &undo);
        assert_contains(undo.data, "\030\033\\\033[4i");
        assert_contains(undo.data, "\033[0m");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_replay_neither_asks_nor_rings),
        cmocka_unit_test(test_sequences_that_reach_beyond_the_screen_are_dropped),
        cmocka_unit_test(test_our_own_sequences_must_wait_only_for_an_image),
        cmocka_unit_test(test_what_is_left_on_is_undone_and_nothing_else),
        cmocka_unit_test(test_output_that_terminals_read_differently_gets_a_full_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
