#include <locale.h>

#include "top/cells.h"
#include "unit.h"

static void check_fit(const char *text, int width, enum cut cut, const char *expected)
{
    AUTO_FREE char *fitted = cells_fit(text, width, cut);
    assert_string_equal(fitted, expected);
    assert_true(cells_width(fitted) <= width);
}

static void check_wrap(const char *text, int width, const char *expected)
{
    AUTO_STRV struct strv lines = { 0 };
    cells_wrap(text, width, &lines);
    AUTO_FREE char *joined = strv_join(&lines, "|");
    assert_string_equal(joined, expected);
}

static void test_text_is_cut_by_its_cells(UNUSED void **state)
{
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    check_fit("日本語", 6, CUT_END, "日本語");
    check_fit("日本語", 5, CUT_END, "日本…");
    check_fit("日本語", 4, CUT_END, "日…");
    check_fit("日本語", 4, CUT_START, "…語");
    check_fit("good.test.evil.test", 11, CUT_START, "….evil.test");
    check_fit("abc", 1, CUT_START, "…");
    check_fit("abc", 0, CUT_END, "");
    check_fit("e\u0301\033\xff\n", 40, CUT_END, "e\\u0301\\x1b\\xff\\x0a");
}

static void test_another_locale_gets_ascii(UNUSED void **state)
{
    setlocale(LC_CTYPE, "C");
    check_fit("é", 6, CUT_END, "\\u00e9");
    check_fit("abcdefg", 6, CUT_START, "...efg");
    check_fit("abcdefg", 2, CUT_END, "..");
}

static void test_wrapping_loses_nothing(UNUSED void **state)
{
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    check_wrap("one two three\n\nfour", 7, "one two|three||four");
    check_wrap("a long.host.test", 6, "a|long.h|ost.te|st");
    check_wrap("  indented", 6, "  inde|nted");
    check_wrap("日本", 1, "日|本");
    check_wrap("a b", 0, "a|b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_text_is_cut_by_its_cells),
        cmocka_unit_test(test_another_locale_gets_ascii),
        cmocka_unit_test(test_wrapping_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
