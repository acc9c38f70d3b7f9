#include "unit.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "wire/init.h"
#include "wire/walk.h"

struct step {
    enum frame_type type;
    uint32_t mode;
    const char *name, *target;
};

#define FOLDER(name)                                                                                                   \
    {                                                                                                                  \
        FRAME_ENTRY, S_IFDIR | 0755, name, ""                                                                          \
    }
#define EMPTY_FILE(name)                                                                                               \
    { FRAME_ENTRY, S_IFREG | 06755, name, "" },                                                                        \
    {                                                                                                                  \
        FRAME_CONTENT                                                                                                  \
    }
#define STEPS(...) ((const struct step[]){ __VA_ARGS__, { 0 } })

static void send_step(int stream, const struct step *step)
{
    AUTO_BUF struct buf frame = { 0 };
    if (step->name) {
        const uint8_t numbers[28] = { [2] = (uint8_t)(step->mode >> 8), [3] = (uint8_t)step->mode };
        buf_add(&frame, numbers, sizeof numbers);
        buf_add(&frame, step->name, strlen(step->name) + 1);
        buf_add(&frame, step->target, strlen(step->target) + 1);
    }
    assert_int_equal(frame_send(stream, step->type, buf_slice(&frame)), 0);
}

/* Extracts to "copy" in a new folder, and checks that the folder gains nothing else, and the copy only `made`. */
static void check(const struct step *steps, int expected, const char *made)
{
    char folder[] = "/tmp/kitbox-walk-XXXXXX";
    assert_non_null(mkdtemp(folder));
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    AUTO_CLOSE int sender = pair[0], receiver = pair[1];
    for (; steps->type; steps++)
        send_step(sender, steps);
    close_fd(&sender);

    AUTO_ERROR struct error err = { 0 };
    assert_int_equal(walk_extract(receiver, folder, false, "copy", NULL, &err), expected);
    AUTO_CLOSE int dir = open_dir_at(AT_FDCWD, folder);
    AUTO_STRV struct strv beside = { 0 }, inside = { 0 };
    list_dir_at(dir, ".", &beside);
    list_dir_at(dir, "copy", &inside);
    AUTO_FREE char *top = strv_join(&beside, " "), *names = strv_join(&inside, " ");
    assert_string_equal(top, "copy");
    assert_string_equal(names, made);
    struct stat st;
    assert_true(fstatat(dir, "copy/a", &st, AT_SYMLINK_NOFOLLOW) < 0 || !(st.st_mode & (S_ISUID | S_ISGID)));
    assert_int_equal(remove_tree_at(AT_FDCWD, folder), 0);
}

static void the_receiver_names_the_top(UNUSED void **state)
{
    check(STEPS(FOLDER("../other"), EMPTY_FILE("a"), { FRAME_LEAVE }, EMPTY_FILE("beside")), 0, "a");
}

static void a_name_is_never_a_path(UNUSED void **state)
{
    static const char *const names[] = { "..", ".", "", "../beside", "a/b" };
    TABLE_EACH(name, names)
        check(STEPS(FOLDER("."), FOLDER(*name), EMPTY_FILE("a")), -EBADMSG, "");
}

static void a_link_is_never_followed(UNUSED void **state)
{
    check(STEPS(FOLDER("."), { FRAME_ENTRY, S_IFLNK, "a", ".." }, FOLDER("a"), EMPTY_FILE("beside")), -ENOTDIR, "a");
    check(STEPS(FOLDER("."), { FRAME_ENTRY, S_IFLNK, "a", "../beside" }, EMPTY_FILE("a"), { FRAME_LEAVE }), 0, "a");
}

static void devices_and_hard_links_are_skipped(UNUSED void **state)
{
    check(STEPS(FOLDER("."), { FRAME_ENTRY, S_IFCHR, "a", "" }, { FRAME_ENTRY, S_IFREG, "b", ".." }, { FRAME_LEAVE }),
          0, "");
}

static void a_broken_stream_leaves_no_part_of_a_file(UNUSED void **state)
{
    check(STEPS(FOLDER("."), { FRAME_ENTRY, S_IFREG, "a", "" }), -EPIPE, "");
    check(STEPS(FOLDER("."), { FRAME_ENTRY, S_IFREG, "a", "" }, { FRAME_LEAVE }), -EBADMSG, "");
    check(STEPS(FOLDER("."), { FRAME_CONTENT }), -EBADMSG, "");
    check(STEPS(FOLDER("."), { FRAME_ENTRY }), -EBADMSG, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_receiver_names_the_top),
        cmocka_unit_test(a_name_is_never_a_path),
        cmocka_unit_test(a_link_is_never_followed),
        cmocka_unit_test(devices_and_hard_links_are_skipped),
        cmocka_unit_test(a_broken_stream_leaves_no_part_of_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
