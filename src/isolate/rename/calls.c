/*
 * Nearly every call is about a file, and goes back to the kernel after one look. That is no decision about rights: if the
 * caller swaps the path meanwhile, it gets what it would have got without us.
 *
 * For a folder, a worker takes on the caller's mounts, user namespace, root and ids, opens the two parent folders once, and
 * makes the call. The kernel so applies all its usual checks first. Only if the overlay then answers EXDEV is the folder
 * rebuilt, by calls that the caller could have made itself. The mounts matter: the kernel refuses to rename a mount point,
 * on which covers rely, only to a process in the namespace that has the mount.
 */
#include "isolate/rename/calls.h"

#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "isolate/ns/caller.h"
#include "isolate/rename/rebuild.h"

/* The headers have it from Linux 5.17 on. */
#ifndef FUSE_SUPER_MAGIC
#define FUSE_SUPER_MAGIC 0x65735546
#endif

enum {
    MAX_WORKERS = 256,
    LEFT_TO_KERNEL = 1, /* a result, beside 0 and a negative errno */
};

/* The old name or the new one. */
struct side {
    int start; /* the caller's descriptor that the path starts from, or AT_FDCWD */
    char path[PATH_MAX];
};

struct call {
    const struct renames *renames;
    const struct seccomp_notif *held;
    struct side from, to;
    unsigned flags;
};

/* A side, as the worker has opened it. */
struct place {
    int parent;
    const char *given; /* the last part of the path, with any slashes after it */
    char *name;
};

static void place_close(struct place *place)
{
    close_fd(&place->parent);
    free(place->name);
}

bool renames_is_call(int number)
{
#ifdef SYS_rename
    if (number == SYS_rename)
        return true;
#endif
    return number == SYS_renameat || number == SYS_renameat2;
}

/* Returns the arguments that follow. */
static const __u64 *decode_side(const struct seccomp_notif *held, const __u64 *args, struct side *side)
{
    bool has_start = held->data.nr == SYS_renameat || held->data.nr == SYS_renameat2;
    side->start = has_start ? (int)*args++ : AT_FDCWD;
    return caller_read_path(held, *args, side->path) < 0 ? NULL : args + 1;
}

/* The link in the caller's folder in /proc from which the path starts. */
static char *start_link(const struct side *side)
{
    if (side->path[0] == '/')
        return xstrdup("root");
    return side->start == AT_FDCWD ? xstrdup("cwd") : xasprintf("fd/%d", side->start);
}

static bool may_be_folder(const struct call *call, const struct side *side)
{
    AUTO_FREE char *link = start_link(side);
    AUTO_FREE char *path = xasprintf("%u/%s/%s", call->held->pid, link, side->path);
    struct statx st;
    if (statx(call->renames->proc, path, AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC, STATX_TYPE, &st) < 0)
        return errno != ENOENT && errno != ENOTDIR;
    return S_ISDIR(st.stx_mode);
}

/* Reads the call, and tells whether it is one for a worker. */
static bool decode(struct call *call)
{
    const struct seccomp_notif *held = call->held;
    call->flags = held->data.nr == SYS_renameat2 ? (unsigned)held->data.args[4] : 0;
    bool exchanges = call->flags & RENAME_EXCHANGE;
    const __u64 *rest = decode_side(held, held->data.args, &call->from);
    if (!rest || (call->flags & ~(unsigned)(RENAME_NOREPLACE | RENAME_EXCHANGE)))
        return false;
    if (may_be_folder(call, &call->from))
        return decode_side(held, rest, &call->to) != NULL;
    return exchanges && decode_side(held, rest, &call->to) && may_be_folder(call, &call->to);
}

static int open_start(int process, const struct side *side)
{
    AUTO_FREE char *link = start_link(side);
    return openat(process, link, O_PATH | O_CLOEXEC);
}

/* A link in /proc could lead us where it would not lead the caller, so none is followed. */
static bool place_open(int start, const struct side *side, struct place *place)
{
    size_t end = strlen(side->path);
    while (end > 0 && side->path[end - 1] == '/')
        end--;
    const char *slash = memrchr(side->path, '/', end);
    place->given = slash ? slash + 1 : side->path;
    size_t begin = (size_t)(place->given - side->path);
    place->name = xstrndup(place->given, end - begin);

    AUTO_FREE char *folder = begin > 0 ? xstrndup(side->path, begin) : xstrdup(".");
    struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS };
    place->parent = (int)syscall(SYS_openat2, start, folder, &how, sizeof how);
    return place->parent >= 0 && end > 0;
}

static bool enter_namespace(int process, const char *link, int type)
{
    AUTO_CLOSE int namespace = openat(process, link, O_RDONLY | O_CLOEXEC);
    /* The kernel answers EINVAL for the user namespace that we are in. */
    return namespace >= 0 && (setns(namespace, type) == 0 || (type == CLONE_NEWUSER && errno == EINVAL));
}

/* A guard may lie over the overlay. */
static bool is_in_one_overlay(const struct place *from, const struct place *to)
{
    struct statfs disk;
    struct statx one, other;
    return fstatfs(from->parent, &disk) == 0 &&
           (disk.f_type == OVERLAYFS_SUPER_MAGIC || disk.f_type == FUSE_SUPER_MAGIC) &&
           statx(from->parent, "", AT_EMPTY_PATH, STATX_MNT_ID, &one) == 0 &&
           statx(to->parent, "", AT_EMPTY_PATH, STATX_MNT_ID, &other) == 0 && one.stx_mnt_id == other.stx_mnt_id;
}

static bool is_awaited(const void *context)
{
    const struct call *call = context;
    return caller_waits(call->renames->notifications, call->held);
}

static int try_rename(const struct call *call, const struct place *from, const struct place *to)
{
    if (!is_awaited(call))
        return -ECANCELED;
    return renameat2(from->parent, from->given, to->parent, to->given, call->flags) < 0 ? negative_errno() : 0;
}

/* This is the one check that the overlay makes only after it has found that it can move the folder. */
static bool has_entries(const struct place *place)
{
    AUTO_STRV struct strv names = { 0 };
    return list_dir_at(place->parent, place->name, &names) == 0 && names.len > 0;
}

static int rebuild_and_rename(const struct call *call, const struct place *from, const struct place *to)
{
    bool exchanges = call->flags & RENAME_EXCHANGE;
    if (!exchanges && has_entries(to))
        return -ENOTEMPTY;
    const struct rebuild rebuild = { is_awaited, call };
    int r = rebuild_folder(&rebuild, from->parent, from->name);
    if (r == 0 && exchanges)
        r = rebuild_folder(&rebuild, to->parent, to->name);
    if (r == 0)
        return try_rename(call, from, to);
    /* After EXDEV, a program such as mv copies the folder as best it can. */
    return r == -ENOSPC || r == -EDQUOT ? r : -EXDEV;
}

static int rename_places(const struct call *call, const struct place *from, const struct place *to, int lock)
{
    int r = try_rename(call, from, to);
    if (r != -EXDEV || flock(lock, LOCK_EX) < 0)
        return r;
    /* Two rebuilds would undo each other's work, and the one that we waited for may have been of this folder. */
    r = try_rename(call, from, to);
    return r == -EXDEV ? rebuild_and_rename(call, from, to) : r;
}

static int rename_as_caller(const struct call *call)
{
    /* Our parent's folder is only a thing to lock. */
    AUTO_FREE char *parent = xasprintf("%d", getppid()), *caller = xasprintf("%u", call->held->pid);
    AUTO_CLOSE int lock = open_dir_at(call->renames->proc, parent);
    AUTO_CLOSE int process = open_dir_at(call->renames->proc, caller);
    if (process < 0 || !is_awaited(call))
        return LEFT_TO_KERNEL;
    /* We cannot take on Landlock rules that a program has given itself, and must not take it past them. */
    if (!call->renames->for_server && caller_may_be_confined(process))
        return LEFT_TO_KERNEL;
    if (!enter_namespace(process, "ns/mnt", CLONE_NEWNS) || !enter_namespace(process, "ns/user", CLONE_NEWUSER))
        return LEFT_TO_KERNEL;

    AUTO_CLOSE int from_start = open_start(process, &call->from), to_start = open_start(process, &call->to);
    if (from_start < 0 || to_start < 0 || caller_become(process, 0) < 0)
        return LEFT_TO_KERNEL;
    CLEANUP(place_close) struct place from = { .parent = -1 }, to = { .parent = -1 };
    if (!place_open(from_start, &call->from, &from) || !place_open(to_start, &call->to, &to) ||
        !is_in_one_overlay(&from, &to))
        return LEFT_TO_KERNEL;
    return rename_places(call, &from, &to, lock);
}

static __attribute__((noreturn)) void work(const struct call *call)
{
    umask(0);
    int r = rename_as_caller(call);
    if (r == LEFT_TO_KERNEL)
        caller_continue(call->renames->notifications, call->held);
    else
        caller_answer(call->renames->notifications, call->held, r);
    _exit(0);
}

static void reap(struct renames *renames, int flags)
{
    while (renames->workers > 0 && waitpid(-1, NULL, flags) > 0)
        renames->workers--;
}

void renames_begin(const struct renames *renames, int kept)
{
    prctl(PR_SET_NAME, RENAMES_PROCESS_NAME);
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    int highest = MAX(kept, MAX(renames->notifications, renames->proc));
    for (int fd = STDERR_FILENO + 1; fd < highest; fd++)
        if (fd != kept && fd != renames->notifications && fd != renames->proc)
            close(fd);
    close_range((unsigned)highest + 1, ~0U, 0);
}

void renames_answer(struct renames *renames, const struct seccomp_notif *held)
{
    reap(renames, WNOHANG);
    struct call call = { .renames = renames, .held = held };
    pid_t pid = decode(&call) && renames->workers < MAX_WORKERS ? fork() : -1;
    if (pid == 0)
        work(&call);
    if (pid > 0)
        renames->workers++;
    else
        caller_continue(renames->notifications, held);
}

void renames_end(struct renames *renames)
{
    reap(renames, 0);
}
