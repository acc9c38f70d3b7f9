/*
 * A socket file leads to the one socket whose bind made it, and to no other for as long as it exists. So we ask each
 * socket that the sandbox binds for its file, and keep that open, lest its inode number go to a socket of the host's.
 * sock_diag would be simpler, but it reports 32 bits of the number, and not which btrfs subvolume it counts in.
 */
#include "isolate/ns/broker_owned.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/list.h"

enum {
    OPEN_BOUND_FILE = SIOCPROTOPRIVATE, /* SIOCUNIXFILE, whose header clashes with the C library's */
    MAX_EXPECTED = 256,
    MAX_FILES = 2048,
    BIND_PATIENCE_MS = 10000,
};

/*
 * Nothing but the sandbox sees these two, so every socket there is its own. That holds too for one in /dev that is
 * mounted elsewhere, as a shared socket is.
 */
static uint64_t root_mount;
static dev_t dev_filesystem;

/* The same goes for the filesystem of a guard, of which the kernel tells us nothing but the device. */
static LIST_TYPE(dev_t) guard_filesystems;

static struct expected {
    int sock;
    pid_t thread;
    int64_t deadline;
} expected[MAX_EXPECTED];
static size_t expected_count;

/* The oldest comes first. */
static struct owned_file {
    int fd;
    dev_t device;
    ino_t inode;
} files[MAX_FILES];
static size_t file_count;

/* Returns 0, which is no mount's id, on failure. */
static uint64_t mount_of(int file)
{
    struct statx st;
    return statx(file, "", AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_MNT_ID, &st) < 0 ? 0 : st.stx_mnt_id;
}

int owned_begin(int root)
{
    struct stat dev;
    root_mount = mount_of(root);
    if (!root_mount || fstatat(root, "dev", &dev, AT_SYMLINK_NOFOLLOW) < 0)
        return negative_errno();
    dev_filesystem = dev.st_dev;
    return 0;
}

static bool is_guards(dev_t device)
{
    LIST_EACH(known, &guard_filesystems)
        if (*known == device)
            return true;
    return false;
}

/* For a file that the sandbox has made and that we may not look at. */
static bool note_guard(int file)
{
    struct statx st;
    if (statx(file, "", AT_EMPTY_PATH, 0, &st) < 0)
        return false;
    dev_t device = makedev(st.stx_dev_major, st.stx_dev_minor);
    if (!is_guards(device))
        LIST_ADD(&guard_filesystems, device);
    return true;
}

bool owned_includes(int file)
{
    struct stat st;
    if (fstat(file, &st) < 0)
        return false;
    if (st.st_dev == dev_filesystem || is_guards(st.st_dev) || mount_of(file) == root_mount)
        return true;
    for (size_t i = 0; i < file_count; i++)
        if (files[i].device == st.st_dev && files[i].inode == st.st_ino)
            return true;
    return false;
}

/* Drops the files that were deleted, and the oldest if there is still no room. */
static void make_room(void)
{
    size_t kept = 0;
    for (size_t i = 0; i < file_count; i++) {
        struct stat st;
        if (fstat(files[i].fd, &st) == 0 && st.st_nlink > 0)
            files[kept++] = files[i];
        else
            close(files[i].fd);
    }
    file_count = kept;
    if (file_count == MAX_FILES) {
        close(files[0].fd);
        memmove(files, files + 1, --file_count * sizeof *files);
    }
}

/* Returns false while the socket has no file. */
static bool note_file(int sock)
{
    AUTO_CLOSE int file = ioctl(sock, OPEN_BOUND_FILE);
    struct stat st;
    if (file < 0)
        return false;
    if (fstat(file, &st) < 0)
        return errno == EACCES && note_guard(file);
    if (!owned_includes(file)) {
        make_room();
        files[file_count++] = (struct owned_file){ take_fd(&file), st.st_dev, st.st_ino };
    }
    return true;
}

bool owned_update(pid_t thread)
{
    size_t kept = 0;
    for (size_t i = 0; i < expected_count; i++) {
        if (note_file(expected[i].sock) || expected[i].thread == thread || monotonic_ms() > expected[i].deadline)
            close(expected[i].sock);
        else
            expected[kept++] = expected[i];
    }
    expected_count = kept;
    return kept > 0;
}

void owned_expect(int sock, pid_t thread)
{
    if (expected_count == MAX_EXPECTED)
        owned_update(expected[0].thread);
    expected[expected_count++] = (struct expected){ sock, thread, monotonic_ms() + BIND_PATIENCE_MS };
}

void owned_forget_expected(void)
{
    while (expected_count > 0)
        close(expected[--expected_count].sock);
}
