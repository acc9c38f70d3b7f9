#include "linux/systemd.h"

#include <inttypes.h>
#include <pwd.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/process.h"

enum {
    TEXT_LIMIT = 64 << 10,
    TIMEOUT_MS = 20000,
    RETRY_US = 1000,
};

bool systemd_is_running(void)
{
    return access("/run/systemd/system", F_OK) == 0;
}

/* The cgroup by which systemd follows the process: the one of v2, or else its own hierarchy's on v1. "" if unknown. */
static char *tracking_cgroup(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/cgroup", pid);
    AUTO_BUF struct buf text = { 0 };
    read_file_at(AT_FDCWD, path, TEXT_LIMIT, &text);
    struct slice found = slice_of("");
    for (struct slice lines = buf_slice(&text), line, number; slice_take_field(&lines, '\n', &line);) {
        slice_take_field(&line, ':', &number);
        if (slice_take_prefix(&line, "name=systemd:"))
            found = line;
        else if (slice_take_prefix(&line, ":") && !slice_is(line, "/"))
            return slice_dup(line);
    }
    return slice_dup(found);
}

static bool has_suffix(struct slice text, const char *suffix)
{
    size_t len = strlen(suffix);
    return text.len > len && memcmp(text.data + text.len - len, suffix, len) == 0;
}

/* The innermost unit on the way to a cgroup, or "". */
static char *unit_of(const char *cgroup)
{
    struct slice unit = slice_of("");
    for (struct slice rest = slice_of(cgroup), part; slice_take_field(&rest, '/', &part);)
        if (has_suffix(part, ".service") || has_suffix(part, ".scope"))
            unit = part;
    return slice_dup(unit);
}

static void add_property(struct strv *argv, const char *name, const char *type, uint64_t value)
{
    strv_add(argv, name);
    strv_add(argv, type);
    if (streq(type, "au"))
        strv_add(argv, "1");
    strv_add_owned(argv, xasprintf("%" PRIu64, value));
}

/* The user's manager is always at this address. A system service lacks the variables that name it. */
static char *bus_option(void)
{
    return geteuid() == 0 ? xstrdup("--system") : xasprintf("--address=unix:path=/run/user/%u/bus", geteuid());
}

static int ask_for_scope(const char *unit, pid_t pid, struct scope_limits limits, struct error *err)
{
    AUTO_FREE char *bus = bus_option();
    /* Delegate keeps systemd from stopping the whole scope when the kernel kills one process for lack of memory. */
    /* clang-format off */
    const char *const call[] = {
        "busctl", bus, "call", "org.freedesktop.systemd1",
        "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))",
        unit, "fail", "6", "CollectMode", "s", "inactive-or-failed", "Delegate", "b", "true",
    };
    /* clang-format on */
    AUTO_STRV struct strv argv = { 0 };
    TABLE_EACH(word, call)
        strv_add(&argv, *word);
    add_property(&argv, "PIDs", "au", (uint64_t)pid);
    add_property(&argv, "MemoryMax", "t", limits.memory_bytes ? limits.memory_bytes : UINT64_MAX);
    add_property(&argv, "MemorySwapMax", "t", limits.memory_bytes ? 0 : UINT64_MAX);
    add_property(&argv, "CPUQuotaPerSecUSec", "t", limits.millicpus ? limits.millicpus * 1000 : UINT64_MAX);
    strv_add(&argv, "0");

    AUTO_BUF struct buf output = { 0 }, errors = { 0 };
    struct capture capture = { .output = &output, .errors = &errors, .limit = TEXT_LIMIT, .timeout_ms = TIMEOUT_MS };
    int status = spawn_capture((const char *const *)argv.items, &capture, err);
    if (status <= 0)
        return status;
    const char *remedy = "; run kitbox in a login session or after 'sudo loginctl enable-linger USER', and on Debian "
                         "or Ubuntu install dbus-user-session";
    return error_set(err, -EIO, "systemd gives no scope (%.*s)%s", SLICE_ARGS(slice_trim(buf_slice(&errors))),
                     geteuid() == 0 ? "" : remedy);
}

int systemd_start_scope(const char *unit, pid_t pid, struct scope_limits limits, struct error *err)
{
    int r = ask_for_scope(unit, pid, limits, err);
    if (r < 0)
        return r;
    /* systemd moves the process some time after it has answered. */
    for (int64_t deadline = monotonic_ms() + TIMEOUT_MS; monotonic_ms() < deadline; usleep(RETRY_US)) {
        AUTO_FREE char *cgroup = tracking_cgroup(pid);
        if (strstr(cgroup, unit))
            return 0;
    }
    return error_set(err, -ETIMEDOUT, "systemd has not set up %s", unit);
}

static bool user_lingers(void)
{
    const struct passwd *user = getpwuid(geteuid());
    if (!user)
        return false;
    AUTO_FREE char *mark = path_join("/var/lib/systemd/linger", user->pw_name);
    return access(mark, F_OK) == 0;
}

/*
 * An ordinary user's scopes belong to their own manager, which stops at their last logout unless they linger. A process
 * that stays in a login session survives that logout, and so does one in a system service.
 */
static bool scope_lives_longer(const char *cgroup)
{
    AUTO_FREE char *unit = unit_of(cgroup), *manager = xasprintf("/user@%u.service/", geteuid());
    /* In a container the cgroup names no unit, and on WSL a shell is in systemd's own, which never stops. */
    if (!*unit || streq(cgroup, "/init.scope"))
        return false;
    if (geteuid() == 0)
        return true;
    /* On cgroup v1 the user's manager cannot move processes. */
    if (access("/sys/fs/cgroup/cgroup.controllers", F_OK) < 0 && access("/sys/fs/cgroup/unified", F_OK) < 0)
        return false;
    return strstr(cgroup, manager) || user_lingers();
}

int systemd_leave_unit(const char *unit, pid_t pid, struct error *err)
{
    if (!systemd_is_running())
        return 0;
    AUTO_FREE char *cgroup = tracking_cgroup(pid);
    if (!scope_lives_longer(cgroup))
        return 0;
    return systemd_start_scope(unit, pid, (struct scope_limits){ 0 }, err);
}

char *systemd_service_of(pid_t pid)
{
    if (!systemd_is_running())
        return NULL;
    AUTO_FREE char *cgroup = tracking_cgroup(pid);
    AUTO_FREE char *unit = unit_of(cgroup);
    return has_suffix(slice_of(unit), ".service") ? take_ptr(&unit) : NULL;
}
