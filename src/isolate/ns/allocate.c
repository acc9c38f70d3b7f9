#include "isolate/ns/allocate.h"

#include <linux/magic.h>
#include <sched.h>
#include <signal.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/warnings.h"
#include "isolate/ns/caller.h"
#include "linux/disk_reserve.h"

enum {
    MOST_IN_MEMORY = 256 << 20,
    SMALL_SHARE = 8, /* of what is free */
};

static bool fits(struct disk_room room, uint64_t len)
{
    return room.reserve == 0 || len <= room.free - MIN(room.free, room.reserve);
}

/*
 * Within the reserve a small call is declared unsupported. Programs then write the blocks, and kitbox-monitor sees who
 * does. A call for blocks that the file has already is treated in the same way.
 */
static int check_room(int file, const struct statfs *disk, uint64_t len)
{
    struct disk_room room = disk_room_bytes(disk);
    if (fits(room, len))
        return 0;
    struct stat st;
    if (len <= room.free / SMALL_SHARE || (fstat(file, &st) == 0 && len <= (uint64_t)st.st_blocks * DEV_BSIZE))
        return -EOPNOTSUPP;
    AUTO_FREE char *reserve = text_size(room.reserve);
    warnings_post("disk",
                  "a sandbox was refused room for a file, because the host's disk keeps %s in reserve. Make room, "
                  "or set another reserve with KITBOX_DISK_RESERVE=SIZE at its start",
                  reserve);
    return -ENOSPC;
}

/* We make the call ourselves, since the caller could put another file in this one's place after the check. */
static int allocate(int file, const struct seccomp_notif *held, int init)
{
    /* The host's root would be past every quota. */
    if (setns(init, CLONE_NEWUSER) < 0)
        return -EOPNOTSUPP;
    signal(SIGXFSZ, SIG_IGN);
    const __u64 *args = held->data.args;
    if (fallocate(file, (int)args[1], (off_t)args[2], (off_t)args[3]) == 0)
        return 0;
    /* A guard has no such call, but the kernel turns the host's root away from it before that is known. */
    return errno == EOVERFLOW ? -EOPNOTSUPP : negative_errno();
}

static int allocate_on_disk(int file, const struct seccomp_notif *held, int init)
{
    /* One at a time, or several could each be given the same room. The supervisor's folder is only a thing to lock. */
    AUTO_FREE char *supervisor = xasprintf("/proc/%d", getppid());
    AUTO_CLOSE int lock = open_dir_at(AT_FDCWD, supervisor);
    struct statfs disk;
    if (flock(lock, LOCK_EX) < 0 || fstatfs(file, &disk) < 0)
        return -EOPNOTSUPP;
    int r = (off_t)held->data.args[3] > 0 ? check_room(file, &disk, held->data.args[3]) : 0;
    return r < 0 ? r : allocate(file, held, init);
}

/* The folders of the host that the sandbox writes to. The supervisor works in the data folder, which has its root. */
static void list_folders(const struct isolate_spec *spec, struct strv *folders)
{
    strv_add(folders, ".");
    for (const struct share *share = spec->shares; share < spec->shares + spec->share_count; share++)
        if (share->source && !share->read_only && !share->view.changes)
            strv_add(folders, share->source);
}

/* A tmpfs of the host is a disk like any other. */
static bool is_own_memory(int file, const struct statfs *disk, const struct strv *folders)
{
    struct stat st, folder_st;
    if ((disk->f_type != TMPFS_MAGIC && (uint32_t)disk->f_type != HUGETLBFS_MAGIC) || fstat(file, &st) < 0)
        return false;
    STRV_EACH(folder, folders)
        if (stat(folder, &folder_st) == 0 && folder_st.st_dev == st.st_dev)
            return false;
    return true;
}

static bool every_disk_has_room(const struct strv *folders, uint64_t len)
{
    STRV_EACH(folder, folders) {
        struct statfs disk;
        if (statfs(folder, &disk) == 0 && !fits(disk_room_bytes(&disk), len))
            return false;
    }
    return true;
}

void allocate_answer(int notifications, const struct seccomp_notif *held, int init, const struct isolate_spec *spec)
{
    AUTO_CLOSE int process = caller_open(held);
    AUTO_CLOSE int file = process < 0 ? process : caller_take_fd(held, process, (int)held->data.args[0]);
    if (!caller_waits(notifications, held))
        return;
    struct statfs disk;
    if (file < 0 || fstatfs(file, &disk) < 0) {
        caller_answer(notifications, held, file == -EBADF ? -EBADF : -EOPNOTSUPP);
        return;
    }
    AUTO_STRV struct strv folders = { 0 };
    list_folders(spec, &folders);
    off_t len = (off_t)held->data.args[3];
    bool limited = spec->limits.memory_bytes.value > 0;
    /*
     * Memory under a limit must be charged to the caller, so the kernel has to go on with the call. By then the descriptor
     * may stand for a file on any disk.
     */
    if (!is_own_memory(file, &disk, &folders))
        caller_answer(notifications, held, allocate_on_disk(file, held, init));
    else if (len <= MOST_IN_MEMORY && !limited)
        caller_answer(notifications, held, allocate(file, held, init));
    else if (len <= MOST_IN_MEMORY && every_disk_has_room(&folders, (uint64_t)MAX(len, 0)))
        caller_continue(notifications, held);
    else
        caller_answer(notifications, held, -EOPNOTSUPP);
}
