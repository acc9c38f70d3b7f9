/* kitbox-monitor: see wire/monitor.h. It sleeps for as long as the fastest program would need to do harm. */
#include <linux/nsfs.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/message.h"
#include "base/process.h"
#include "base/text.h"
#include "linux/oom_score.h"
#include "monitor/disks.h"
#include "monitor/memory.h"
#include "wire/monitor.h"

enum {
    LONGEST_SLEEP_MS = 2000,
    ROUTINE_MS = 1000, /* processes are looked at this often, at most, while nothing shrinks */
    FASTEST_MEMORY_PER_MS = 8 << 20,
    SHORTEST_BUSY_MS = 2,
    SHORTEST_QUIET_MS = 20,
    NOTABLE_SHARE = 64, /* free memory always moves a little */
    CUT_OFF_SHARE = 8,
    EXEC_PATIENCE_MS = 10000,
};

struct monitor {
    int proc;
    bool guest;
    struct disks disks;
    bool had_shrunk; /* a disk, at the look before */
    struct tmpfs_list tmpfs;
    struct strv cgroups;
    uint64_t memory_when_checked; /* what was free when the scores were last restored */
    int64_t routine_at;

    bool stopping;
    const struct disk *filling; /* the disk for which the sandbox is stopping */
    uint64_t cut_off_bytes;
};

static PRINTF_LIKE(3) void report(const char *kind, bool stop, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args), *printable = text_printable(text);
    va_end(args);
    AUTO_JSON json_t *message = json_pack("{s:s, s:b, s:s}", "kind", kind, "stop", stop, "text", printable);
    message_send(HELPER_CHANNEL_FD, message, NULL);
}

/* What a process on the host's kernel has written stays written. A guest must write out its own cache first. */
static void begin_stop(struct monitor *monitor)
{
    monitor->stopping = true;
    if (!monitor->guest)
        census_kill_first(monitor->proc);
}

static void cut_off_if_due(struct monitor *monitor)
{
    if (!monitor->guest || !monitor->filling || monitor->filling->bytes.room.free >= monitor->cut_off_bytes)
        return;
    report("stopped", true, "may have lost its last writes: the disk of %s had no room for them",
           monitor->filling->path);
    census_kill_first(monitor->proc);
    monitor->filling = NULL;
}

static void check_disks(struct monitor *monitor, bool routine)
{
    bool shrunk = disks_measure(&monitor->disks);
    cut_off_if_due(monitor);
    /*
     * An ended process's writes leave the count until its parent has waited for it. One more look at the processes after
     * each loss keeps them from coming back as new writes, beside the next loss that another program causes.
     */
    bool is_due = shrunk || monitor->had_shrunk || routine;
    monitor->had_shrunk = shrunk;
    if (monitor->stopping || !is_due)
        return;
    monitor->filling = disks_charge(&monitor->disks, monitor->proc);
    if (!monitor->filling)
        return;
    monitor->cut_off_bytes = monitor->filling->bytes.room.free / CUT_OFF_SHARE;
    AUTO_JSON json_t *filled =
        json_pack("{s:s, s:b}", "filled", monitor->filling->path, "hadRoom", monitor->filling->had_room);
    if (filled)
        message_send(HELPER_CHANNEL_FD, filled, NULL);
    AUTO_FREE char *disk = disk_describe(monitor->filling);
    report("disk", true,
           "was stopped because it was filling %s. Make room there; a sandbox can still start, to delete files. "
           "KITBOX_DISK_RESERVE=SIZE at a start sets another reserve",
           disk);
    begin_stop(monitor);
}

/*
 * The kernel frees a tmpfs, a System V object or a guest's memory only some time after the last process has gone, and
 * meanwhile it would kill one of the host's. So a sandbox that holds such memory is stopped a little earlier.
 */
static void relieve_memory(struct monitor *monitor, uint64_t reserve)
{
    uint64_t unowned = monitor->guest ? 0 : memory_unowned(&monitor->tmpfs);
    AUTO_FREE char *size = text_size(unowned);
    if (monitor->guest)
        report("memory", true,
               "was stopped because the host ran short of memory. Free some, or give it less with --memory");
    else if (unowned >= reserve)
        report(
            "memory", true,
            "was stopped because the host ran short of memory while it held %s in /dev/shm, tmpfs volumes and System V "
            "objects. Free some memory, or bound it with --memory",
            size);
    else
        return;
    begin_stop(monitor);
}

/* Returns how long the next look can wait. */
static int64_t check_memory(struct monitor *monitor, bool routine)
{
    if (routine) {
        strv_free(&monitor->cgroups);
        memory_find_limits(&monitor->cgroups);
    }
    struct memory_room room = memory_measure(&monitor->cgroups);
    bool is_short = room.free < room.reserve;
    if (is_short && !monitor->stopping)
        relieve_memory(monitor, room.reserve);

    bool shrunk = room.free + MAX(room.free, room.reserve) / NOTABLE_SHARE < monitor->memory_when_checked;
    monitor->memory_when_checked = shrunk || routine ? room.free : MAX(room.free, monitor->memory_when_checked);
    if ((shrunk || routine) && census_restore_scores(monitor->proc, is_short) > 0)
        report("memory", false,
               "lost a process because the host ran short of memory. Free some, or bound the sandbox with --memory");
    return MAX((int64_t)(room.free / FASTEST_MEMORY_PER_MS), shrunk ? SHORTEST_BUSY_MS : SHORTEST_QUIET_MS);
}

static void watch(struct monitor *monitor)
{
    struct pollfd supervisor = { .fd = HELPER_CHANNEL_FD, .events = POLLIN };
    int64_t sleep_ms = 0;
    do {
        bool routine = monotonic_ms() >= monitor->routine_at;
        if (routine)
            monitor->routine_at = monotonic_ms() + ROUTINE_MS;
        check_disks(monitor, routine);
        sleep_ms = check_memory(monitor, routine);
        sleep_ms = MIN(sleep_ms, disks_safe_ms(&monitor->disks));
    } while (TEMP_FAILURE_RETRY(poll(&supervisor, 1, (int)MIN(sleep_ms, LONGEST_SLEEP_MS))) == 0);
}

/* The first process may be closed to us until it has run its program. */
static int open_in_first(int proc, const char *path, int flags)
{
    for (int64_t deadline = monotonic_ms() + EXEC_PATIENCE_MS;; usleep(1000)) {
        int fd = openat(proc, path, flags | O_CLOEXEC);
        if (fd >= 0 || errno != EACCES || monotonic_ms() > deadline)
            return fd;
    }
}

/* An ordinary user has rights over the sandbox's other users only in the user namespace that they made for it. */
static int enter_namespaces(int proc, struct error *err)
{
    AUTO_CLOSE int ipc = open_in_first(proc, "1/ns/ipc", O_RDONLY);
    AUTO_CLOSE int users = ipc < 0 ? -1 : ioctl(ipc, NS_GET_USERNS);
    if (users < 0 || (geteuid() != 0 && setns(users, CLONE_NEWUSER) < 0) || setns(ipc, CLONE_NEWIPC) < 0)
        return error_errno(err, "cannot enter its namespaces");
    return 0;
}

static int prepare(struct monitor *monitor, const json_t *request, struct error *err)
{
    oom_score_set(AT_FDCWD, "/proc/self", OOM_SCORE_MONITOR);
    JSON_EACH(folder, json_object_get(request, "folders"))
        disks_add(&monitor->disks, json_get_text(folder, "path"), (uint64_t)json_get_int(folder, "unwritten"));
    JSON_EACH(pid, json_object_get(request, "guards"))
        census_include((pid_t)json_integer_value(pid));
    monitor->guest = json_get_bool(request, "guest");
    int r = enter_namespaces(monitor->proc, err);
    if (r < 0 || monitor->guest)
        return r;
    AUTO_CLOSE int root = open_in_first(monitor->proc, "1/root", O_PATH | O_DIRECTORY);
    if (root < 0)
        return error_errno(err, "cannot open its root");
    r = memory_open_tmpfs(monitor->proc, root, &monitor->disks, &monitor->tmpfs);
    return r < 0 ? error_code(err, r, "cannot list its mounts") : 0;
}

int main(void)
{
    env_use(environ);
    AUTO_JSON json_t *request = NULL;
    AUTO_FDS struct message_fds fds = { 0 };
    if (message_receive(HELPER_CHANNEL_FD, &request, &fds) < 0 || fds.count != 1) {
        notice(MONITOR_PROGRAM " is started by kitbox, not by hand");
        return EXIT_FAILURE;
    }
    messages_go_to_log();
    static struct monitor monitor;
    monitor.proc = fds.fd[0];
    AUTO_ERROR struct error err = { 0 };
    int r = prepare(&monitor, request, &err);
    /* A sandbox that has ended already needs no monitor. */
    if (r < 0 && r != -ENOENT && r != -ESRCH)
        report("stopped", true, "was stopped because its use of disk and memory cannot be watched: %s", err.message);
    if (r < 0)
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){ .fd = HELPER_CHANNEL_FD, .events = POLLIN }, 1, -1));
    else
        watch(&monitor);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
