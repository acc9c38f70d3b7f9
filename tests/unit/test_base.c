#include "unit.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/digest.h"
#include "base/dirs.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/idmap.h"
#include "base/message.h"
#include "base/process.h"
#include "base/text.h"

static void numbers_do_not_wrap(UNUSED void **state)
{
    uint64_t value = 0;
    assert_true(slice_to_uint(slice_of("65535"), 65535, &value));
    assert_int_equal(value, 65535);
    const char *const bad[] = { "65536", "", "+1", "1 ", "18446744073709551617" };
    TABLE_EACH(text, bad)
        assert_false(slice_to_uint(slice_of(*text), 65535, &value));
}

static void printable_text_cannot_steer_a_terminal(UNUSED void **state)
{
    AUTO_FREE char *line = text_printable("a\x1b[2K\r\n\xc2\x9b\xff\xc0\xaf \xe2\x80\x8f caf\xc3\xa9");
    assert_string_equal(line, "a\\x1b[2K\\x0d\\x0a\\u009b\\xff\\xc0\\xaf \\u200f caf\xc3\xa9");
    AUTO_FREE char *lines = text_printable_lines("a\r\n\tb");
    assert_string_equal(lines, "a\\x0d\n\tb");
}

static void digests_are_safe_file_names(UNUSED void **state)
{
    AUTO_FREE char *digest = digest_of(slice_of("abc"));
    assert_string_equal(digest_hex(digest), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    digest[10] = '/';
    assert_null(digest_hex(digest));
}

static void links_stay_in_the_root_and_deep_trees_go(UNUSED void **state)
{
    char path[] = "/tmp/kitbox-test-XXXXXX";
    assert_non_null(mkdtemp(path));
    AUTO_CLOSE int top = open_dir_at(AT_FDCWD, path);
    AUTO_CLOSE int root = make_dirs_in_root(top, "root", 0700);
    assert_int_equal(symlinkat("../..", root, "up"), 0);
    AUTO_CLOSE int dir = make_dirs_in_root(root, "up/made", 0700);
    assert_int_equal(faccessat(root, "made", F_OK, 0), 0);

    for (int depth = 0; depth < 3000; depth++) {
        assert_int_equal(mkdirat(dir, "deep", 0700), 0);
        int below = open_dir_at(dir, "deep");
        assert_int_equal(fchmodat(dir, ".", 0500, 0), 0);
        close(dir);
        dir = below;
    }
    assert_int_equal(mkdirat(top, "kept", 0700), 0);
    assert_int_equal(symlinkat("../kept", root, "link"), 0);
    assert_int_equal(remove_tree_at(top, "root"), 0);
    assert_int_equal(unlinkat(top, "kept", AT_REMOVEDIR), 0);
    assert_int_equal(rmdir(path), 0);
}

static void messages_carry_errors_and_descriptors(UNUSED void **state)
{
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    AUTO_JSON json_t *sent = json_pack("{s:s}", "op", "hello");
    assert_int_equal(message_send(pair[0], sent, &(struct message_fds){ { pair[0] }, 1 }), 0);
    AUTO_ERROR struct error err = { 0 }, remote = { 0 };
    assert_int_equal(message_send_result(pair[0], error_refuse(&remote, "not %s", "granted"), &remote), 0);
    assert_int_equal(write_all(pair[0], "\xff\xff\xff\xff", 4), 0);

    AUTO_JSON json_t *got = NULL;
    AUTO_FDS struct message_fds fds = { 0 };
    assert_int_equal(message_receive(pair[1], &got, &fds), 0);
    assert_true(json_equal(sent, got));
    assert_int_equal(fds.count, 1);
    assert_int_equal(message_receive_reply(pair[1], "peer", NULL, NULL, &err), -EPERM);
    assert_true(err.refused);
    assert_string_equal(err.message, "not granted");
    assert_int_equal(message_receive(pair[1], &got, NULL), -EMSGSIZE);
    close(pair[0]);
    close(pair[1]);
}

static void captured_programs_are_bounded(UNUSED void **state)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_BUF struct buf out = { 0 };
    struct capture capture = { .input = slice_of("in"), .output = &out, .limit = 100, .timeout_ms = 10000 };
    assert_int_equal(spawn_capture((const char *[]){ "sh", "-c", "cat; exit 3", NULL }, &capture, &err), 3);
    assert_string_equal(out.data, "in");
    assert_int_equal(spawn_capture((const char *[]){ "yes", NULL }, &capture, &err), -EFBIG);
    assert_contains(err.message, "limit");
    capture.timeout_ms = 20;
    assert_int_equal(spawn_capture((const char *[]){ "sleep", "5", NULL }, &capture, &err), -ETIMEDOUT);
}

static void the_sandbox_user_is_the_host_user(UNUSED void **state)
{
    struct idmap map = { .kind = IDMAP_SUBID, .uid = { .user = 1000, .own = 1234, .base = 100000 } };
    AUTO_FREE char *lines = idmap_lines(&map, &map.uid);
    assert_string_equal(lines, "0 100000 1000\n1000 1234 1\n1001 101000 64535\n");
    assert_int_equal(idmap_to_host(&map, &map.uid, 0), 100000);
    assert_int_equal(idmap_to_host(&map, &map.uid, 1000), 1234);
    assert_int_equal(idmap_to_host(&map, &map.uid, 1001), 101000);
}

static void a_nul_is_no_base64_digit(UNUSED void **state)
{
    AUTO_BUF struct buf out = { 0 };
    assert_true(base64_decode(slice_of("YWJj"), &out));
    assert_string_equal(buf_str(&out), "abc");
    assert_false(base64_decode((struct slice){ "YWJ\0", 4 }, &out));
}

static void a_key_is_not_cut_short_at_a_nul(UNUSED void **state)
{
    AUTO_JSON json_t *object = json_object();
    struct slice plain = { "name=value", 4 }, with_nul = { "name\0more", 9 };
    assert_int_equal(json_set_slice(object, plain, json_integer(1)), 0);
    assert_int_equal(json_set_slice(object, with_nul, json_integer(2)), -1);
    assert_null(json_get_slice(object, with_nul));
    assert_ptr_equal(json_get_slice(object, plain), json_object_get(object, "name"));
    assert_int_equal(json_get_int(object, "name"), 1);
    assert_int_equal(json_object_size(object), 1);
}

static void only_the_given_environment_is_read(UNUSED void **state)
{
    assert_int_equal(setenv("TERM", "of the process", true), 0);
    env_use((char *[]){ (char[]){ "TERMINFO=/t" }, (char[]){ "KITBOX_HOME=/state" }, (char[]){ "TZ=" }, NULL });
    assert_null(env_get(ENV_TERM));
    assert_string_equal(env_get(ENV_TZ), "");
    assert_null(env_nonempty(ENV_TZ));
    AUTO_FREE char *data = dir_path(DIR_DATA);
    assert_string_equal(data, "/state");

    env_set(ENV_TERMINFO, NULL);
    env_set(ENV_TZ, "UTC");
    AUTO_ERROR struct error err = { 0 };
    AUTO_BUF struct buf output = { 0 };
    const struct capture capture = { .output = &output, .limit = 1000 };
    assert_int_equal(spawn_capture((const char *[]){ "env", NULL }, &capture, &err), 0);
    assert_string_equal(buf_str(&output), "KITBOX_HOME=/state\nTZ=UTC\n");
    env_use(environ);
}

static void programs_are_found_in_the_given_path(UNUSED void **state)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_BUF struct buf output = { 0 };
    const struct capture capture = { .output = &output, .limit = 1000 };
    env_set(ENV_PATH, "/nonexistent");
    assert_int_equal(spawn_capture((const char *[]){ "true", NULL }, &capture, &err), -ENOENT);
    env_set(ENV_PATH, "/nonexistent:/etc:/bin");
    assert_int_equal(spawn_capture((const char *[]){ "true", NULL }, &capture, &err), 0);
    env_set(ENV_PATH, "/etc");
    assert_int_equal(spawn_capture((const char *[]){ "passwd", NULL }, &capture, &err), -EACCES);
    env_use(environ);
}

int main(void)
{
    env_use(environ);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_do_not_wrap),
        cmocka_unit_test(printable_text_cannot_steer_a_terminal),
        cmocka_unit_test(digests_are_safe_file_names),
        cmocka_unit_test(links_stay_in_the_root_and_deep_trees_go),
        cmocka_unit_test(messages_carry_errors_and_descriptors),
        cmocka_unit_test(captured_programs_are_bounded),
        cmocka_unit_test(the_sandbox_user_is_the_host_user),
        cmocka_unit_test(a_nul_is_no_base64_digit),
        cmocka_unit_test(a_key_is_not_cut_short_at_a_nul),
        cmocka_unit_test(only_the_given_environment_is_read),
        cmocka_unit_test(programs_are_found_in_the_given_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
