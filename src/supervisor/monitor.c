#include "supervisor/monitor.h"

#include <poll.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/warnings.h"
#include "isolate/memory_files.h"
#include "store/disk_stops.h"
#include "store/paths.h"
#include "wire/monitor.h"

#define UNKNOWN UINT64_MAX

enum {
    KILLS_CHECKED_EVERY_MS = 5000, /* for work that no command waits for */
    DIRTY_SHARE = 5,               /* of a guest's memory, by Linux's default */
};

static struct {
    struct supervisor *supervisor;
    pid_t pid;
    int channel;
    uv_poll_t watch;
    uv_timer_t timer;
    bool explained;

    struct strv cgroups; /* the sandbox's */
    uint64_t machine_kills, cgroup_kills;
} monitor = { .channel = -1 };

static uint64_t count_machine_kills(void)
{
    return memory_read_number("/proc", "vmstat", "oom_kill ", 0);
}

/* Under cgroup v2, the innermost cgroups may lack the memory controller. */
static uint64_t count_cgroup_kills(void)
{
    uint64_t count = UNKNOWN;
    STRV_EACH(cgroup, &monitor.cgroups) {
        if (count == UNKNOWN)
            count = memory_read_number(cgroup, "memory.events", "oom_kill ", UNKNOWN);
        if (count == UNKNOWN)
            count = memory_read_number(cgroup, "memory.oom_control", "oom_kill ", UNKNOWN);
    }
    return count;
}

/* The kernel tells an ordinary user only how many it has killed, in all and in each cgroup. */
static void post_kills(void)
{
    uint64_t machine_kills = count_machine_kills();
    if (machine_kills == monitor.machine_kills)
        return;
    monitor.machine_kills = machine_kills;
    uint64_t cgroup_kills = count_cgroup_kills();
    if (cgroup_kills != UNKNOWN && cgroup_kills == monitor.cgroup_kills)
        return;
    monitor.cgroup_kills = cgroup_kills;

    const struct supervisor *supervisor = monitor.supervisor;
    uint64_t limit = supervisor->isolate->guest_bytes ? 0 : supervisor->spec.limits.memory_bytes.value;
    AUTO_FREE char *remedy = limit
                                 ? xasprintf("Its limit is %.0f MiB, which --memory raises", (double)limit / (1 << 20))
                                 : xstrdup("Free some memory, or bound the sandbox with --memory");
    warnings_post_unsynced("memory",
                           "memory ran out while sandbox '%s' ran, and the kernel killed a process; it picks those of "
                           "sandboxes first. %s",
                           supervisor->sandbox.name, remedy);
}

/* Processes that ignore SIGTERM would go on filling the disk or the memory for the whole grace period. */
static void hurry_stop(void)
{
    struct isolate *isolate = monitor.supervisor->isolate;
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int stream = isolate->backend->connect(isolate, &ignored);
    AUTO_JSON json_t *request = json_pack("{s:s}", "op", "kill");
    if (stream >= 0)
        message_send(stream, request, NULL);
    uv_stop(monitor.supervisor->loop);
}

static void take_report(void)
{
    const char *name = monitor.supervisor->sandbox.name;
    AUTO_JSON json_t *report = NULL;
    if (message_receive(monitor.channel, &report, NULL) < 0) {
        uv_poll_stop(&monitor.watch);
        close_fd(&monitor.channel);
        report = json_pack("{s:s, s:b, s:s}", "kind", "stopped", "stop", true, "text",
                           "was stopped because its " MONITOR_PROGRAM " was killed, as it is when memory runs out");
    }
    if (json_get_str(report, "filled")) {
        disk_stops_note(monitor.supervisor->dir, json_get_str(report, "filled"), json_get_bool(report, "hadRoom"));
        return;
    }
    if (json_get_bool(report, "stop") && !monitor.explained) {
        monitor.explained = true;
        hurry_stop();
    }
    warnings_post_unsynced(json_get_text(report, "kind"), "sandbox '%s' %s", name, json_get_text(report, "text"));
}

static void take_reports(void)
{
    while (monitor.channel >= 0 && poll(&(struct pollfd){ .fd = monitor.channel, .events = POLLIN }, 1, 0) > 0)
        take_report();
}

void monitor_collect(void)
{
    if (monitor.pid <= 0)
        return;
    take_reports();
    post_kills();
}

static void on_report(UNUSED uv_poll_t *watch, UNUSED int status, UNUSED int events)
{
    take_reports();
}

static void on_timer(UNUSED uv_timer_t *timer)
{
    post_kills();
}

static void add_folder(json_t *folders, const char *path, uint64_t unwritten)
{
    json_array_append_new(folders, json_pack("{s:s, s:I}", "path", path, "unwritten", (json_int_t)unwritten));
}

static json_t *describe(const struct supervisor *supervisor)
{
    const struct isolate_spec *spec = &supervisor->spec;
    uint64_t guest_bytes = supervisor->isolate->guest_bytes;
    json_t *folders = json_array();
    AUTO_FREE char *relative = path_of_sandbox(supervisor->sandbox.id);
    AUTO_FREE char *own = path_in_data(relative);
    add_folder(folders, own, guest_bytes / DIRTY_SHARE);
    for (const struct share *share = spec->shares; share < spec->shares + spec->share_count; share++)
        if (share->kind != SHARE_MEMORY && !share->read_only && !share->view.changes)
            add_folder(folders, share->source, 0);
    json_t *guards = json_array();
    for (size_t i = 0; i < supervisor->spec.share_count; i++)
        if (supervisor->spec.shares[i].guard.pid > 0)
            json_array_append_new(guards, json_integer(supervisor->spec.shares[i].guard.pid));
    return json_pack("{s:o, s:o, s:b}", "folders", folders, "guards", guards, "guest", guest_bytes > 0);
}

int monitor_start(struct supervisor *supervisor, struct error *err)
{
    monitor.supervisor = supervisor;
    memory_cgroups(supervisor->isolate->first, &monitor.cgroups);
    monitor.machine_kills = count_machine_kills();
    monitor.cgroup_kills = count_cgroup_kills();

    monitor.channel = spawn_helper(MONITOR_PROGRAM, STDERR_FILENO, false, &monitor.pid, err);
    if (monitor.channel < 0)
        return monitor.channel;
    AUTO_JSON json_t *request = describe(supervisor);
    int r = message_send(monitor.channel, request, &(struct message_fds){ { supervisor->isolate->proc }, 1 });
    if (r >= 0)
        r = uv_poll_init(supervisor->loop, &monitor.watch, monitor.channel);
    if (r < 0) {
        close_fd(&monitor.channel);
        return error_code(err, r, "cannot start " MONITOR_PROGRAM);
    }
    /* libuv made it non-blocking, and a report is read whole. */
    fcntl(monitor.channel, F_SETFL, 0);
    uv_poll_start(&monitor.watch, UV_READABLE, on_report);
    uv_timer_init(supervisor->loop, &monitor.timer);
    uv_timer_start(&monitor.timer, on_timer, KILLS_CHECKED_EVERY_MS, KILLS_CHECKED_EVERY_MS);
    return 0;
}

bool monitor_has_explained(void)
{
    return monitor.explained;
}

void monitor_stop(void)
{
    if (monitor.pid <= 0)
        return;
    /* The back end is gone, so a late report is only posted. */
    monitor.explained = true;
    take_reports();
    kill(monitor.pid, SIGKILL);
    spawn_wait(monitor.pid);
    monitor.pid = 0;
}
