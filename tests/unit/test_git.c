#include "unit.h"

#include "base/alloc.h"
#include "git/commands.h"
#include "git/config.h"
#include "git/control.h"
#include "git/destinations.h"
#include "git/fetch_fence.h"
#include "git/index.h"
#include "git/settings.h"
#include "git/values.h"

static const char config[] = "\xef\xbb\xbf# note\r\n[Core] Bare\r\n\tpager = \"a ;\\\"\" b\\\n c ; note\n"
                             "[remote \"A\\\"]\"]url=x\\ty\n[a.B]\nc =";

static void config_reads_as_git_lists_it(UNUSED void **state)
{
    AUTO_JSON json_t *settings = git_config_parse(slice_of(config));
    AUTO_JSON json_t *expected = json_pack("{s:[n], s:[s], s:[s], s:[s]}", "core.bare", "core.pager", "a ;\" b c",
                                           "remote.A\"].url", "x\ty", "a.b.c", "");
    assert_true(json_equal(settings, expected));

    static const char *const broken[] = { "[a", "[a \"b]\n", "[a]\nb = \"c\n", "[a]\nb c\n", "a = b\n" };
    TABLE_EACH(text, broken)
        assert_null(git_config_parse(slice_of(*text)));
    assert_null(git_config_parse((struct slice){ "[a]\0", 4 }));
}

static void a_change_leaves_the_rest_as_it_is_written(UNUSED void **state)
{
    AUTO_JSON json_t *changes =
        json_pack("{s:[s], s:[], s:[s], s:[s]}", "a.x", "1 # 2", "b.y", "a.new", "\n", "c.\"d.e", "");
    AUTO_BUF struct buf out = { 0 };
    assert_true(git_config_change(slice_of("# mine\n[a]\n  x=0\n  z = 3 ; why\n[b]\n\ty = 1\n"), changes, &out));
    assert_string_equal(buf_str(&out),
                        "# mine\n[a]\n\tx = \"1 # 2\"\n  z = 3 ; why\n\tnew = \\n\n[c \"\\\"d\"]\n\te = \n");
}

static void only_listed_settings_pass_to_the_users_repository(UNUSED void **state)
{
    AUTO_JSON json_t *host = git_config_parse(slice_of("[remote \"o\"]url=a\n[user]email=e\n[branch \"old\"]remote=o"));
    AUTO_JSON json_t *wanted = git_config_parse(
        slice_of("[remote \"o\"]url=b\nprune\n[remote \"n\"]url=c\nprune\n[user]name=n\n[core]pager=p\nbare\n"
                 "[branch \"x\"]remote=o\n[branch \"y\"]remote=n\nmerge=m\n[branch \"z\"]remote=../elsewhere"));
    AUTO_JSON json_t *changes = git_settings_to_pass("config", host, wanted, true);
    AUTO_FREE char *text = json_canonical(changes);
    assert_string_equal(text, "{\"branch.old.remote\":[],\"branch.x.remote\":[\"o\"],\"remote.o.prune\":[null],"
                              "\"user.name\":[\"n\"]}");
}

static void a_value_that_git_would_refuse_is_no_preference(UNUSED void **state)
{
    AUTO_JSON json_t *good = git_config_parse(
        slice_of("[core]autocrlf=input\nfilemode\n[gc]auto=0\n[remote \"o\"]fetch=+refs/heads/*:refs/remotes/o/*"));
    AUTO_JSON json_t *bad = git_config_parse(
        slice_of("[core]autocrlf=maybe\neol\n[gc]auto=x\n[user]name\n[remote \"o\"]fetch=refs/*:refs/a\n"
                 "[remote \"p\"]fetch=refs/a..b:refs/a\n[submodule]active=../x\n[color \"diff\"]old=x"));
    assert_true(good && bad);
    JSON_EACH_KEY(name, values, good)
        assert_true(git_preference_is_valid(name, values));
    JSON_EACH_KEY(name, values, bad)
        assert_false(git_preference_is_valid(name, values));
}

static void the_paths_in_a_command_are_found(UNUSED void **state)
{
    AUTO_STRV struct strv programs = { 0 }, arguments = { 0 };
    git_command_list_paths("filter.x.clean", "'tools/a' -c b.toml %f|python \"$PWD/c.py\" clean", &programs,
                           &arguments);
    git_command_list_paths("core.editor", "vim", &programs, &arguments);
    git_command_list_paths("user.name", "a/b", &programs, &arguments);
    AUTO_FREE char *first = strv_join(&programs, " "), *second = strv_join(&arguments, " ");
    assert_string_equal(first, "tools/a c.py");
    assert_string_equal(second, "b.toml");
}

static void a_diverted_push_is_put_back(UNUSED void **state)
{
    AUTO_JSON json_t *before =
        git_config_parse(slice_of("[remote \"o\"]url=a\npushurl=b\n[remote \"gone\"]url=c\n[remote \"used\"]url=d\n"));
    AUTO_JSON json_t *now = git_config_parse(slice_of(
        "[remote \"o\"]url=x\n[remote \"n\"]url=y\n[branch \"a\"]remote=n\n[branch \"b\"]remote=used\n[lfs]url=z"));
    AUTO_JSON json_t *changes = git_destinations_to_restore(before, now);
    AUTO_FREE char *text = json_canonical(changes);
    assert_string_equal(text, "{\"branch.a.remote\":[],\"lfs.url\":[],\"remote.o.pushurl\":[\"b\"],"
                              "\"remote.o.url\":[\"a\"],\"remote.used.url\":[\"d\"]}");
}

static void the_fence_for_fetch_goes_without_what_git_has_added(UNUSED void **state)
{
    AUTO_BUF struct buf fenced = { 0 }, lifted = { 0 }, other = { 0 };
    assert_true(git_config_fence(slice_of("[a]\nb"), &fenced));
    assert_false(git_config_fence(buf_slice(&fenced), &other));
    assert_true(git_config_unfence(buf_slice(&fenced), &lifted));
    assert_string_equal(buf_str(&lifted), "[a]\nb\n");
    assert_false(git_config_unfence(buf_slice(&lifted), &other));
    buf_add_str(&fenced, "\tprune\n");
    assert_true(git_config_unfence(buf_slice(&fenced), &other));
    assert_string_equal(buf_str(&other), "[a]\nb\n[fetch]\n\tprune\n");
}

static void control_files_are_known_at_every_level(UNUSED void **state)
{
    static const char *const control[] = {
        "config",
        "CONFIG",
        "hooks",
        "hooks/pre-commit",
        "Hooks/x",
        "commondir",
        "worktrees/w/config.worktree",
        "modules/a/b/hooks/x",
        "modules/logs/config",
        "modules/a/logs/config",
        "remotes/origin",
        "worktrees/w/modules/a/rebase-merge/strategy",
        "rebase-merge/GIT-REBASE-TODO",
    };
    static const char *const data[] = {
        "refs/heads/config",
        "refs/heads/hooks/x",
        "modules/a/refs/remotes/origin/main",
        "modules/a/logs/refs/heads/config",
        "objects/ab/cd",
        "modules/a/lfs/objects/ab/cd/ef",
        "ORIG_HEAD",
        "packed-refs.lock",
        "rebase-merge/done",
    };
    static const char *const unknown[] = {
        "hooks/x.sample",
        "hooks/x.disarmed2",
        "objects/info/alternates",
        "objects/INFO/x",
        "rebase-merge/strategy.",
        "modules/a/refs/b/objects/x",
        "modules/a/refs/b/commondir",
        "modules/config",
        "MERGE_RR",
    };
    TABLE_EACH(path, control)
        assert_true(git_is_control_file(*path));
    TABLE_EACH(path, data)
        assert_int_equal(git_classify(*path, false).kind, GIT_DATA);
    TABLE_EACH(path, unknown)
        assert_int_equal(git_classify(*path, false).kind, GIT_UNKNOWN);
}

static void each_control_file_has_its_harmless_form_or_none(UNUSED void **state)
{
    static const struct {
        const char *path, *contents, *form;
    } cases[] = {
        { "config", "[core]\n\tbare = true\n\tpager = x\n", "[core]\n\tbare = true\n" },
        { "config", "[remote \"a\"]\nurl = ext::x\n[remote \"b\"]\nurl = h:p\n", "[remote \"b\"]\nurl = h:p\n" },
        { "modules/a/config", "[core]\nworktree = ../../../a\n", "[core]\nworktree = ../../../a\n" },
        { "modules/a/config", "[core]\nworktree = ../../../../a\n", "" },
        { "config", "[broken", NULL },
        { "hooks/pre-commit", "", NULL },
        { "commondir", "../..\n", NULL },
        { "worktrees/w/commondir", "../..\n", "../..\n" },
        { "rebase-merge/git-rebase-todo", "pick 1 a\n \texec b\nx\tc\n# d\nbreak", "pick 1 a\n# d\nbreak" },
        { "rebase-merge/strategy", "ort\n", "ort\n" },
        { "rebase-merge/strategy", "ort/../x\n", NULL },
        { "sequencer/opts", "[options]\nstrategy = x\nedit\n", "[options]\nedit\n" },
        { "rebase-apply/apply-opt", " '-p1' '--whitespace=fix'\n", " '-p1' '--whitespace=fix'\n" },
        { "rebase-apply/apply-opt", " '--build-fake-ancestor=x'\n", NULL },
        { "HEAD", "junk\n", NULL },
        { "refs/heads/a", "junk\n", "junk\n" },
    };
    TABLE_EACH(row, cases) {
        AUTO_BUF struct buf form = { 0 };
        assert_int_equal(git_harmless_form(row->path, slice_of(row->contents), &form), row->form != NULL);
        assert_string_equal(buf_str(&form), row->form ?: "");
    }
}

static void add_entry(struct buf *index, bool submodule, char stated_length, struct slice rest)
{
    char fixed[62] = { [26] = (char)(submodule ? 0xe0 : 0x81), [61] = stated_length };
    buf_add(index, fixed, sizeof fixed);
    buf_add(index, rest.data, rest.len);
}

static void an_index_is_read_and_fenced_or_refused(UNUSED void **state)
{
    static const char checksum[GIT_SHA1_BYTES];
    AUTO_BUF struct buf bytes = { 0 }, fenced = { 0 };
    AUTO_GIT_INDEX struct git_index index = { 0 }, again = { 0 };
    buf_add(&bytes, "DIRC\0\0\0\4\0\0\0\2", 12);
    add_entry(&bytes, false, 3, (struct slice){ "\0a/x", 5 });
    add_entry(&bytes, true, 4, (struct slice){ "\1yz", 4 });
    buf_add(&bytes, checksum, sizeof checksum);
    assert_true(git_index_parse(buf_slice(&bytes), GIT_SHA1_BYTES, &index));
    assert_false(git_entry_fence(&index.entries[0]));
    assert_true(git_entry_fence(&index.entries[1]));
    git_index_write(&index, &fenced);
    assert_false(git_index_may_have_fences(buf_slice(&bytes)));
    assert_true(git_index_may_have_fences(buf_slice(&fenced)));
    assert_true(git_index_parse(buf_slice(&fenced), GIT_SHA1_BYTES, &again));
    assert_string_equal(git_entry_path(&again, &again.entries[1]), "a/yz");
    assert_true(again.entries[1].assume_unchanged && git_entry_unfence(&again.entries[1]));

    for (size_t len = 0; len < bytes.len; len++) {
        AUTO_FREE char *cut = memcpy(xmalloc(len + 1), bytes.data, len);
        AUTO_GIT_INDEX struct git_index partial = { 0 };
        assert_false(git_index_parse((struct slice){ cut, len }, GIT_SHA1_BYTES, &partial));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(config_reads_as_git_lists_it),
        cmocka_unit_test(a_change_leaves_the_rest_as_it_is_written),
        cmocka_unit_test(only_listed_settings_pass_to_the_users_repository),
        cmocka_unit_test(a_value_that_git_would_refuse_is_no_preference),
        cmocka_unit_test(the_paths_in_a_command_are_found),
        cmocka_unit_test(a_diverted_push_is_put_back),
        cmocka_unit_test(the_fence_for_fetch_goes_without_what_git_has_added),
        cmocka_unit_test(control_files_are_known_at_every_level),
        cmocka_unit_test(each_control_file_has_its_harmless_form_or_none),
        cmocka_unit_test(an_index_is_read_and_fenced_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
