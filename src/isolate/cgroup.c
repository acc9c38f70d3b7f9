#include "isolate/cgroup.h"

#include <inttypes.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/text.h"
#include "linux/systemd.h"

#define NOTES "cgroups"
#define NOTE_VERSION "1" /* the first line; each other one is a cgroup's path */

enum {
    PERIOD_US = 100000,
    FILE_LIMIT = 64 << 10,
    SYSTEMD_PATIENCE_MS = 5000,
    REMOVE_PATIENCE_MS = 2000, /* for the processes of a killed sandbox to go */
    RETRY_US = 2000,
};

struct job {
    const struct isolate_limits *limits;
    pid_t pid;
    char *name;
    int note;
};

static bool has_word(struct slice list, char separator, const char *word)
{
    for (struct slice item; slice_take_field(&list, separator, &item);)
        if (slice_is(slice_trim(item), word))
            return true;
    return false;
}

char *cgroup_of(pid_t pid, const char *controller)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/cgroup", pid);
    AUTO_BUF struct buf text = { 0 };
    read_file_at(AT_FDCWD, path, FILE_LIMIT, &text);
    struct slice lines = buf_slice(&text);
    for (struct slice line, number, names; slice_take_field(&lines, '\n', &line);)
        if (slice_take_field(&line, ':', &number) && slice_take_field(&line, ':', &names) &&
            (controller ? has_word(names, ',', controller) : names.len == 0))
            return xasprintf(CGROUP_ROOT "%s%s%.*s", controller ? "/" : "", controller ?: "",
                             line.len > 1 ? (int)line.len : 0, line.data);
    return NULL;
}

static bool file_has_word(const char *cgroup, const char *file, const char *word)
{
    AUTO_FREE char *path = xasprintf("%s/%s", cgroup, file);
    AUTO_BUF struct buf text = { 0 };
    return read_file_at(AT_FDCWD, path, FILE_LIMIT, &text) == 0 && has_word(buf_slice(&text), ' ', word);
}

static int set_number(const char *cgroup, const char *file, uint64_t number, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", cgroup, file), *text = xasprintf("%" PRIu64, number);
    int r = write_text_at(AT_FDCWD, path, text);
    return r < 0 ? error_code(err, r, "cannot write %s", path) : 0;
}

static int open_note(struct job *job, struct error *err)
{
    AUTO_CLOSE int notes = dir_open(DIR_DATA, NOTES, err);
    if (notes < 0)
        return notes;
    /* A sweep may take the file before we have locked it. */
    for (struct stat st = { 0 }; st.st_nlink == 0;) {
        close_fd(&job->note);
        job->note = openat(notes, job->name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (job->note < 0 || TEMP_FAILURE_RETRY(flock(job->note, LOCK_EX)) < 0 || fstat(job->note, &st) < 0)
            return error_errno(err, "cannot note the sandbox's cgroup");
    }
    return 0;
}

static int make_cgroup(struct job *job, const char *path, struct error *err)
{
    AUTO_FREE char *line = xasprintf("%s%s\n", job->note < 0 ? NOTE_VERSION "\n" : "", path);
    int r = job->note < 0 ? open_note(job, err) : 0;
    if (r < 0)
        return r;
    r = write_all(job->note, line, strlen(line));
    if (r < 0)
        return error_code(err, r, "cannot note the sandbox's cgroup");
    return mkdir(path, 0755) < 0 && errno != EEXIST ? error_errno(err, "cannot make %s", path) : 0;
}

static uint64_t quota_us(const struct isolate_limits *limits)
{
    return limits->millicpus.value * (PERIOD_US / 1000);
}

/* A kernel that does not account for swap lacks the files for it. */
static int set_limit(const struct job *job, const char *cgroup, const char *controller, bool v2, struct error *err)
{
    if (streq(controller, "cpu"))
        return set_number(cgroup, v2 ? "cpu.max" : "cpu.cfs_quota_us", quota_us(job->limits), err);
    uint64_t bytes = job->limits->memory_bytes.value;
    int r = set_number(cgroup, v2 ? "memory.max" : "memory.limit_in_bytes", bytes, err);
    if (r < 0)
        return r;
    r = set_number(cgroup, v2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes", v2 ? 0 : bytes, err);
    return r == -ENOENT ? 0 : r;
}

static int enter(struct job *job, const char *parent, const char *controller, bool v2, struct error *err)
{
    AUTO_FREE char *cgroup = xasprintf("%s/%s", parent, job->name);
    int r = make_cgroup(job, cgroup, err);
    if (r >= 0)
        r = set_limit(job, cgroup, controller, v2, err);
    return r < 0 ? r : set_number(cgroup, "cgroup.procs", (uint64_t)job->pid, err);
}

static int limit_v1(struct job *job, const char *controller, struct error *err)
{
    AUTO_FREE char *own = cgroup_of(getpid(), controller);
    if (!own)
        return error_set(err, -ENOTSUP, "this host has no %s cgroup", controller);
    int r = enter(job, own, controller, false, err);
    return r == -EACCES ? error_wrap(err, r, "cgroup v1 is root's alone (boot with cgroup v2, or run as root)") : r;
}

/* A v2 cgroup with processes in it hands no controller down, except the root. So ours is usually a sibling. */
static int limit_v2(struct job *job, const char *controller, struct error *err)
{
    AUTO_FREE char *parent = cgroup_of(getpid(), NULL) ?: xstrdup(CGROUP_ROOT);
    if (!streq(parent, CGROUP_ROOT))
        *strrchr(parent, '/') = '\0';
    if (!file_has_word(parent, "cgroup.subtree_control", controller))
        return error_set(err, -ENOTSUP, "%s does not hand down the %s controller; add it to its cgroup.subtree_control",
                         parent, controller);
    return enter(job, parent, controller, true, err);
}

/* One scope holds both limits. systemd ignores a limit whose controller it was not delegated, so that is checked. */
static int limit_by_systemd(struct job *job, const char *controller, struct error *err)
{
    AUTO_FREE char *unit = xasprintf("%s.scope", job->name), *before = cgroup_of(job->pid, NULL);
    if (!before || !strstr(before, unit)) {
        const struct scope_limits limits = { job->limits->memory_bytes.value, job->limits->millicpus.value };
        int r = systemd_start_scope(unit, job->pid, limits, err);
        if (r < 0)
            return r;
    }
    AUTO_FREE char *scope = cgroup_of(job->pid, NULL), *file = xasprintf("%s.max", controller);
    if (!scope || !file_has_word(scope, "cgroup.controllers", controller))
        return error_set(err, -ENOTSUP,
                         "systemd does not delegate the %s controller; add it to Delegate= of user@.service",
                         controller);
    for (int64_t deadline = monotonic_ms() + SYSTEMD_PATIENCE_MS; file_has_word(scope, file, "max"); usleep(RETRY_US))
        if (monotonic_ms() > deadline)
            return error_set(err, -ETIMEDOUT, "systemd has not set the limit on %s", unit);
    return 0;
}

int cgroup_confine(const struct isolate_limits *limits, pid_t pid, int *ret_note, struct strv *shortfalls,
                   struct error *err)
{
    if (limits->memory_bytes.value == 0 && limits->millicpus.value == 0)
        return 0;
    AUTO_FREE char *random = text_random_hex(8), *name = xasprintf("kitbox-%s", random);
    struct job job = { .limits = limits, .pid = pid, .name = name, .note = -1 };
    bool v2 = access(CGROUP_ROOT "/cgroup.controllers", F_OK) == 0;
    __typeof__(&limit_v1) apply = !v2 ? limit_v1 : systemd_is_running() ? limit_by_systemd : limit_v2;

    const struct {
        const char *controller;
        const struct isolate_limit *limit;
    } wanted[] = { { "memory", &limits->memory_bytes }, { "cpu", &limits->millicpus } };
    int r = 0;
    TABLE_EACH(row, wanted) {
        AUTO_ERROR struct error cause = { 0 };
        if (r < 0 || row->limit->value == 0 || apply(&job, row->controller, &cause) >= 0)
            continue;
        if (row->limit->firm)
            r = error_refuse(err, "cannot apply the %s limit: %s", row->controller, cause.message);
        else
            strv_add_owned(shortfalls, xasprintf("the %s limit is not applied: %s", row->controller, cause.message));
    }
    *ret_note = job.note;
    return r;
}

static bool remove_cgroup(const char *path)
{
    for (int64_t deadline = monotonic_ms() + REMOVE_PATIENCE_MS; rmdir(path) < 0; usleep(RETRY_US))
        if (errno != EBUSY || monotonic_ms() > deadline)
            return access(path, F_OK) < 0;
    return true;
}

static void sweep_note(int notes, const char *name)
{
    AUTO_CLOSE int note = openat(notes, name, O_RDONLY | O_CLOEXEC);
    AUTO_BUF struct buf text = { 0 };
    if (note < 0 || flock(note, LOCK_EX | LOCK_NB) < 0 || read_all(note, FILE_LIMIT, &text) < 0)
        return;
    struct slice lines = buf_slice(&text);
    bool gone = lines.len == 0 || slice_take_prefix(&lines, NOTE_VERSION "\n");
    for (struct slice line; gone && slice_take_field(&lines, '\n', &line);) {
        AUTO_FREE char *path = slice_dup(line);
        if (after_prefix(path, CGROUP_ROOT "/") && streq(strrchr(path, '/') + 1, name))
            gone = remove_cgroup(path);
    }
    if (gone)
        unlinkat(notes, name, 0);
}

void cgroup_sweep(void)
{
    AUTO_FREE char *data = dir_path(DIR_DATA), *path = xasprintf("%s/" NOTES, data);
    AUTO_CLOSE int notes = open_dir_at(AT_FDCWD, path);
    AUTO_STRV struct strv names = { 0 };
    if (notes >= 0)
        list_dir_at(notes, ".", &names);
    STRV_EACH(name, &names)
        sweep_note(notes, name);
}

int cgroup_try(const struct isolate_limits *limits, struct strv *shortfalls, struct error *err)
{
    if (limits->memory_bytes.value == 0 && limits->millicpus.value == 0)
        return 0;
    AUTO_CLOSE int waiting = -1, release = -1, note = -1;
    int r = make_pipe(&waiting, &release, err);
    if (r < 0)
        return r;
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "cannot start a process");
    if (pid == 0) {
        char none;
        close(release);
        _exit(read(waiting, &none, 1) < 0);
    }
    r = cgroup_confine(limits, pid, &note, shortfalls, err);
    close_fd(&release);
    spawn_wait(pid);
    close_fd(&note);
    cgroup_sweep();
    return r;
}
