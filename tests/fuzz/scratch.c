#include "scratch.h"

#include <sched.h>
#include <sys/inotify.h>

#include "base/env.h"
#include "base/fs.h"
#include "base/idmap.h"
#include "base/syscalls.h"
#include "fuzz.h"

#define SCRATCH "/dev/shm"

static int watcher;

/* Before libFuzzer starts a thread. It writes its own files through the working folder, which stays writable. */
__attribute__((constructor)) static void confine(void)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_CLOSE int start = open_dir_at(AT_FDCWD, ".");
    struct idmap map = { IDMAP_SINGLE, .uid.own = geteuid(), .gid.own = getegid() };
    if (geteuid() != 0 && idmap_enter(&map, &err) < 0) {
        error_print(&err);
        exit(1);
    }
    struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE };
    CHECK(unshare(CLONE_NEWNS) == 0 && sys_mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &read_only) == 0);
    CHECK(mount("scratch", SCRATCH, "tmpfs", MS_NOSUID | MS_NODEV, "size=64m") == 0 && fchdir(start) == 0);

    env_set(ENV_KITBOX_HOME, SCRATCH_INSIDE);
    CHECK(mkdir(SCRATCH_OUTSIDE, 0755) == 0);
    CHECK(replace_file_at(AT_FDCWD, SCRATCH_OUTSIDE "/file", slice_of("outside"), 0644, false) >= 0);
    watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    CHECK(inotify_add_watch(watcher, SCRATCH_OUTSIDE, IN_ALL_EVENTS) >= 0);
    CHECK(inotify_add_watch(watcher, SCRATCH_OUTSIDE "/file", IN_ALL_EVENTS) >= 0);
}

int scratch_begin(void)
{
    CHECK(mkdir(SCRATCH_INSIDE, 0755) == 0);
    int folder = open(SCRATCH_INSIDE, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CHECK(folder >= 0);
    return folder;
}

void scratch_end(int *folder)
{
    AUTO_STRV struct strv names = { 0 };
    char events[sizeof(struct inotify_event) + NAME_MAX + 1];
    struct stat top;
    close_fd(folder);
    CHECK(remove_tree_at(AT_FDCWD, SCRATCH_INSIDE) >= 0);
    CHECK(read(watcher, events, sizeof events) < 0 && errno == EAGAIN);
    CHECK(list_dir_at(AT_FDCWD, SCRATCH, &names) >= 0 && names.len == 1);
    CHECK(stat(SCRATCH, &top) == 0 && (top.st_mode & ALLPERMS) == (S_ISVTX | ACCESSPERMS) && top.st_uid == 0);
}
