#include "unit.h"

#include "base/alloc.h"
#include "workspace/git.h"

static const char config[] = "\xef\xbb\xbf# note\r\n[Core] Bare\r\n\tpager = \"a ;\\\"\" b\\\n c ; note\n"
                             "[remote \"A\\\"]\"]url=x\\ty\n[a.B]\nc =";

static void config_reads_as_git_lists_it(UNUSED void **state)
{
    AUTO_STRV struct strv pairs = { 0 };
    assert_true(git_parse_config(slice_of(config), &pairs));
    AUTO_FREE char *all = strv_join(&pairs, "|");
    assert_string_equal(all, "core.bare||core.pager|a ;\" b c|remote.A\"].url|x\ty|a.b.c|");

    static const char *const broken[] = { "[a", "[a \"b]\n", "[a]\nb = \"c\n", "[a]\nb c\n" };
    TABLE_EACH(text, broken)
        assert_false(git_parse_config(slice_of(*text), &pairs));
    assert_false(git_parse_config((struct slice){ "[a]\0", 4 }, &pairs));
}

static void add_entry(struct buf *index, bool submodule, char stated_length, struct slice rest)
{
    char fixed[62] = { [26] = (char)(submodule ? 0xe0 : 0x81), [61] = stated_length };
    buf_add(index, fixed, sizeof fixed);
    buf_add(index, rest.data, rest.len);
}

static void an_index_gives_its_submodules_or_is_refused(UNUSED void **state)
{
    AUTO_BUF struct buf index = { 0 };
    AUTO_STRV struct strv paths = { 0 };
    buf_add(&index, "DIRC\0\0\0\4\0\0\0\2", 12);
    add_entry(&index, false, 3, (struct slice){ "\0a/x", 5 });
    add_entry(&index, true, 4, (struct slice){ "\1yz", 4 });
    assert_true(git_parse_submodules(buf_slice(&index), 20, &paths));
    assert_int_equal(paths.len, 1);
    assert_string_equal(paths.items[0], "a/yz");

    for (size_t len = 0; len < index.len - 1; len++) {
        AUTO_FREE char *cut = memcpy(xmalloc(len + 1), index.data, len);
        assert_false(git_parse_submodules((struct slice){ cut, len }, 20, &paths));
    }
    index.data[index.len - 4] = 9;
    assert_false(git_parse_submodules(buf_slice(&index), 20, &paths));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(config_reads_as_git_lists_it),
        cmocka_unit_test(an_index_gives_its_submodules_or_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
