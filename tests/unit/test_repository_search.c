#include "unit.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "workspace/repository_search.h"

static void past_the_limit_the_deepest_folders_are_left_out_and_that_is_told(UNUSED void **state)
{
    char made[] = "/tmp/kitbox-search-XXXXXX";
    assert_non_null(mkdtemp(made));
    AUTO_FREE char *top = realpath(made, NULL);
    AUTO_FREE char *near = path_join(top, ".git"), *far = path_join(top, "a/b/c/.git"),
                   *cache = path_join(top, "cache");
    assert_int_equal(make_dirs(near, 0700), 0);
    assert_int_equal(make_dirs(far, 0700), 0);

    AUTO_FOUND struct found_repositories some = { 0 }, all = { 0 };
    repository_search(top, NULL, cache, 4, &some);
    repository_search(top, NULL, cache, 6, &all);
    assert_int_equal(remove_tree_at(AT_FDCWD, top), 0);
    assert_true(strv_contains(&some.git_folders, near) && !strv_contains(&some.git_folders, far));
    assert_true(strv_contains(&some.unread, top));
    assert_true(strv_contains(&all.git_folders, far) && all.unread.len == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(past_the_limit_the_deepest_folders_are_left_out_and_that_is_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
