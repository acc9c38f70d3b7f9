/* The two guards of the checkpoint helpers that a command cannot show: their confinement, and a file that changes late. */
#include <linux/landlock.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "base/process.h"
#include "tree/capture.h"
#include "tree/helper/confine.h"
#include "tree/write.h"
#include "unit.h"

static char top[] = "/tmp/kitbox-tree-XXXXXX";

static int make_folder(const char *name)
{
    AUTO_CLOSE int above = open_dir_at(AT_FDCWD, top);
    return make_dirs_in_root(above, name, 0700);
}

static bool can_create(int folder)
{
    AUTO_CLOSE int file = openat(folder, "new", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return file >= 0;
}

static void a_helper_reaches_only_its_folders(UNUSED void **state)
{
    AUTO_CLOSE int writable = make_folder("writable"), readable = make_folder("readable"), other = make_folder("other");
    /* An older kernel gives the helpers only the filter on system calls. */
    bool has_landlock = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) >= 2;
    pid_t pid = fork();
    if (pid == 0) {
        struct error err = { 0 };
        const struct reachable_folder folders[] = { { writable, true }, { readable, false } };
        bool is_confined = confine_to_folders(folders, ARRAY_LEN(folders), &err) == 0 && can_create(writable) &&
                           open_dir_at(readable, ".") >= 0 &&
                           (!has_landlock || (!can_create(readable) && open_dir_at(other, ".") < 0)) &&
                           socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) < 0;
        _exit(!is_confined);
    }
    assert_int_equal(spawn_wait(pid), 0);
    assert_true(can_create(other));
}

static void a_file_that_changed_after_the_scan_is_left_alone(UNUSED void **state)
{
    AUTO_CLOSE int folder = make_folder("folder"), objects = make_folder("objects");
    assert_int_equal(replace_file_at(folder, "edited", slice_of("old"), 0600, false), 0);
    assert_int_equal(replace_file_at(folder, "same", slice_of("old"), 0600, false), 0);
    struct strv none = { 0 };
    struct scan scan = { .folder = folder, .own_state = &none };
    struct node have = { .name = "", .kind = NODE_FOLDER };
    bool has_changed;
    assert_int_equal(scan_folder(&scan, &have, &has_changed), 0);
    assert_int_equal(capture_contents(&scan, &have, objects, (struct capture_limits){ 100, 100, 100 }), 0);
    assert_int_equal(write_text_at(folder, "edited", "newer"), 0);

    AUTO_ERROR struct error err = { 0 };
    struct writing writing = { folder, objects, &have, node_new_folder(&have, NULL, 0), -1 };
    assert_int_equal(tree_write(&writing, &err), -ESTALE);
    assert_int_equal(faccessat(folder, "edited", F_OK, 0), 0);
    assert_int_equal(faccessat(folder, "same", F_OK, 0), -1);
    tree_free_all();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_helper_reaches_only_its_folders),
        cmocka_unit_test(a_file_that_changed_after_the_scan_is_left_alone),
    };
    if (!mkdtemp(top))
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    remove_tree_at(AT_FDCWD, top);
    return failures;
}
