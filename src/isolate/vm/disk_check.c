/*
 * A guest panics at the first error on a disk, so a damaged one would stop the sandbox at every start. e2fsck first
 * makes the repairs that it regards as safe. Any others may drop files, so they are made on a copy, which then takes
 * the place of the disk, and the user keeps the original.
 */
#include "isolate/vm/disk_check.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/warnings.h"
#include "isolate/vm/fsck.h"
#include "linux/tree_copy.h"

#define REPORT_SUFFIX ".log"
#define ORIGINAL_SUFFIX ".damaged"
#define COPY_SUFFIX ".new"
#define START_AFRESH "to go on without its files, move it away and run 'kitbox recreate', which keeps the volumes"

enum {
    SPARE_BYTES = 16 << 20, /* for what a repair writes */
    /* The time of a disk's last change, from when it is handed to QEMU until the guest first writes to it. */
    NOT_YET_WRITTEN = 0,
};

enum condition {
    CLEANLY_UNMOUNTED,
    JOURNAL_UNFINISHED,
    SUSPECT,
};

struct check {
    const char *program;
    char *path; /* absolute */
    struct buf report;
};

static void check_free(struct check *check)
{
    free(check->path);
    buf_free(&check->report);
}

/* The offsets are those of the kernel's Documentation/filesystems/ext4/super.rst. Only low bytes matter. */
static enum condition read_condition(int disk)
{
    enum {
        SUPERBLOCK = 1024,
        MAGIC = 0x38,
        STATE = 0x3a,
        STATE_CLEAN = 1, /* with no flag for errors or orphans */
        INCOMPATIBLE_FEATURES = 0x60,
        JOURNAL_NEEDS_RECOVERY = 4,
    };
    unsigned char block[INCOMPATIBLE_FEATURES + 1];
    if (pread(disk, block, sizeof block, SUPERBLOCK) != sizeof block || memcmp(block + MAGIC, "\x53\xef", 2) != 0)
        return SUSPECT;
    if (block[INCOMPATIBLE_FEATURES] & JOURNAL_NEEDS_RECOVERY)
        return JOURNAL_UNFINISHED;
    return block[STATE] == STATE_CLEAN ? CLEANLY_UNMOUNTED : SUSPECT;
}

/* A kernel that refuses to mount a disk leaves no mark on it, whereas a mount always writes. */
static bool last_mount_failed(int disk)
{
    struct stat st;
    return fstat(disk, &st) == 0 && st.st_mtime == NOT_YET_WRITTEN;
}

static int make_copy(int disk, const char *path, struct error *err)
{
    struct stat st;
    struct statvfs space;
    AUTO_CLOSE int copy = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (copy < 0 || flock(copy, LOCK_EX) < 0 || fstat(disk, &st) < 0 || fstatvfs(disk, &space) < 0)
        return error_errno(err, "cannot make a copy to repair");
    uint64_t needed = (uint64_t)st.st_blocks * 512 + SPARE_BYTES;
    if (needed > (uint64_t)space.f_bavail * space.f_frsize) {
        AUTO_FREE char *size = text_size(needed);
        return error_set(err, -ENOSPC, "its repair takes %s on the host's disk; free that much and start again", size);
    }
    int r = tree_copy_content(disk, copy, st.st_size);
    return r < 0 ? error_code(err, r, "cannot make a copy to repair") : take_fd(&copy);
}

/* The second run shows whether the first has left a sound filesystem. */
static int repair_at_any_cost(struct check *check, int copy, struct error *err)
{
    int r = fsck_run(check->program, "-fy", copy, &check->report, err);
    if (r >= 0)
        r = fsck_run(check->program, "-fp", copy, &check->report, err);
    return r == FSCK_DAMAGED ? error_set(err, -EUCLEAN, "e2fsck cannot repair it") : r;
}

static int replace_with_repaired_copy(struct check *check, const char *copy_path, int *disk, struct error *err)
{
    AUTO_FREE char *original = xasprintf("%s" ORIGINAL_SUFFIX, check->path);
    if (access(original, F_OK) == 0)
        return error_set(err, -EEXIST, "%s is left from an earlier repair; move or delete that and start again",
                         original);
    AUTO_CLOSE int copy = make_copy(*disk, copy_path, err);
    if (copy < 0)
        return copy;
    int r = repair_at_any_cost(check, copy, err);
    if (r < 0)
        return r;
    if (fsync(copy) < 0 || link(check->path, original) < 0 || rename(copy_path, check->path) < 0)
        return error_errno(err, "cannot put the repaired copy in its place");
    close_fd(disk);
    *disk = take_fd(&copy);
    warnings_post("repair",
                  "the VM's disk was damaged, and its repair may have lost files; %s" REPORT_SUFFIX
                  " says which. The disk as it was is kept as %s",
                  check->path, original);
    return 0;
}

/*
 * The first run replays the journal and, like a mount, brings the free counts up to date. Without it, the full check
 * would report those as damage after every unclean stop.
 */
static int repair_safely(struct check *check, int disk, struct error *err)
{
    if (read_condition(disk) == JOURNAL_UNFINISHED) {
        int replayed = fsck_run(check->program, "-p", disk, &check->report, err);
        if (replayed != FSCK_CLEAN)
            return replayed;
    }
    return fsck_run(check->program, "-fp", disk, &check->report, err);
}

static int repair(struct check *check, int *disk, struct error *err)
{
    int r = repair_safely(check, *disk, err);
    if (r == FSCK_REPAIRED)
        warnings_post("repair", "the VM's disk had errors, which are repaired; %s" REPORT_SUFFIX " lists them",
                      check->path);
    if (r != FSCK_DAMAGED)
        return r;
    AUTO_FREE char *copy_path = xasprintf("%s" COPY_SUFFIX, check->path);
    r = replace_with_repaired_copy(check, copy_path, disk, err);
    if (r < 0)
        unlink(copy_path);
    return r;
}

static void store_report(const struct check *check)
{
    AUTO_FREE char *path = xasprintf("%s" REPORT_SUFFIX, check->path);
    AUTO_FREE char *text = text_printable_lines(buf_str(&check->report));
    replace_file_at(AT_FDCWD, path, slice_of(text), 0600, false);
}

static int check_fully(const struct vm_host *host, const char *path, int *disk, struct error *err)
{
    AUTO_FREE char *data = dir_path(DIR_DATA);
    CLEANUP(check_free) struct check check = { .program = host->fsck, .path = path_join(data, path) };
    AUTO_ERROR struct error cause = { 0 };
    int r = repair(&check, disk, &cause);
    store_report(&check);
    if (r >= 0)
        return 0;
    return error_set(err, r, "the VM's disk %s cannot be used: %s. %s" REPORT_SUFFIX " has the details; " START_AFRESH,
                     check.path, cause.message, check.path);
}

int disk_check(const struct vm_host *host, const char *path, int *disk, struct error *err)
{
    if (read_condition(*disk) != CLEANLY_UNMOUNTED || last_mount_failed(*disk)) {
        int r = check_fully(host, path, disk, err);
        if (r < 0)
            return r;
    }
    futimens(*disk, (const struct timespec[]){ { .tv_nsec = UTIME_OMIT }, { .tv_sec = NOT_YET_WRITTEN } });
    return 0;
}
