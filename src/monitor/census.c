#include "monitor/census.h"

#include <ctype.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/syscalls.h"
#include "isolate/memory_files.h"
#include "linux/oom_score.h"

enum {
    FILE_LIMIT = 4096,
    /* The fields of /proc/PID/stat, as proc(5) numbers them. */
    FIELD_STATE = 3,
    FIELD_STIME = 15,
    FIELD_CSTIME = 17,
    FIELD_SIGIGNORE = 33,
};

/* Those of census_include(), in the host's /proc. */
static struct {
    int proc;
    struct strv pids;
} helpers = { .proc = -1 };

void census_list(int proc, struct strv *pids)
{
    AUTO_STRV struct strv names = { 0 };
    list_dir_at(proc, ".", &names);
    STRV_EACH(name, &names)
        if (isdigit((unsigned char)name[0]))
            strv_add(pids, name);
}

/* A thread that has ended has no root folder, though the first is listed until the process's parent has waited for it. */
static int open_if_running(int proc, const char *id)
{
    AUTO_CLOSE int thread = open_dir_at(proc, id);
    if (thread < 0 || (faccessat(thread, "root", F_OK, AT_EACCESS) < 0 && errno != EACCES))
        return -ESRCH;
    return take_fd(&thread);
}

int census_open(int proc, const char *pid)
{
    int thread = open_if_running(proc, pid);
    if (thread >= 0)
        return thread;
    AUTO_FREE char *tasks = path_join(pid, "task");
    AUTO_STRV struct strv ids = { 0 };
    list_dir_at(proc, tasks, &ids);
    for (size_t i = 0; thread < 0 && i < ids.len; i++)
        thread = open_if_running(proc, ids.items[i]);
    return thread;
}

static void add_status(struct census *census, int proc, const char *pid, bool opaque)
{
    AUTO_FREE char *path = path_join(pid, "stat");
    AUTO_BUF struct buf text = { 0 };
    /* The process chooses its name, which ends at the last parenthesis. */
    const char *name_end = read_file_at(proc, path, FILE_LIMIT, &text) < 0 ? NULL : strrchr(buf_str(&text), ')');
    struct slice rest = slice_trim(slice_of(name_end ? name_end + 1 : "")), field;
    uint64_t own_ticks = 0;
    for (int number = FIELD_STATE; number <= FIELD_SIGIGNORE && slice_take_field(&rest, ' ', &field); number++) {
        uint64_t value = 0;
        if (!slice_to_uint(field, INT64_MAX, &value))
            continue;
        if (number == FIELD_STIME || number == FIELD_CSTIME)
            census->kernel_ticks += value;
        if (number == FIELD_STIME)
            own_ticks = value;
        if (number == FIELD_SIGIGNORE && (value & 1U << (SIGCHLD - 1)))
            opaque = true;
    }
    census->opaque_ticks += opaque ? own_ticks : 0;
}

void census_include(pid_t pid)
{
    if (helpers.proc < 0)
        helpers.proc = open_dir_at(AT_FDCWD, "/proc");
    strv_add_owned(&helpers.pids, xasprintf("%d", pid));
}

static void add_processes(struct census *census, int proc, const struct strv *pids)
{
    STRV_EACH(pid, pids) {
        AUTO_CLOSE int process = census_open(proc, pid);
        AUTO_BUF struct buf io = { 0 };
        bool readable = process >= 0 && read_file_at(process, "io", FILE_LIMIT, &io) >= 0;
        add_status(census, proc, pid, process >= 0 && !readable);
        census->ended += process < 0;
        census->dirtied += memory_number(buf_str(&io), "write_bytes:", 0);
        census->sent += memory_number(buf_str(&io), "wchar:", 0);
    }
}

struct census census_take(int proc)
{
    struct census census = { 0 };
    AUTO_STRV struct strv pids = { 0 };
    census_list(proc, &pids);
    add_processes(&census, proc, &pids);
    add_processes(&census, helpers.proc, &helpers.pids);
    return census;
}

static int kill_process(int proc, const char *pid)
{
    AUTO_CLOSE int process = open_dir_at(proc, pid);
    return sys_pidfd_send_signal(process, SIGKILL);
}

unsigned census_restore_scores(int proc, bool memory_is_short)
{
    unsigned killed = 0;
    AUTO_STRV struct strv pids = { 0 };
    census_list(proc, &pids);
    STRV_EACH(pid, &pids) {
        AUTO_CLOSE int process =
            oom_score_get(proc, pid, OOM_SCORE_INIT) < OOM_SCORE_INIT ? census_open(proc, pid) : -1;
        if (process < 0)
            continue;
        bool first = streq(pid, "1");
        oom_score_set(process, ".", first ? OOM_SCORE_INIT : OOM_SCORE_WORKLOAD);
        if (memory_is_short && !first && kill_process(proc, pid) == 0)
            killed++;
    }
    return killed;
}

void census_kill_first(int proc)
{
    kill_process(proc, "1");
}
