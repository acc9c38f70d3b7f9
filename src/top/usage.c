#include "top/usage.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/list.h"
#include "control/control.h"
#include "isolate/memory_files.h"
#include "top/task.h"

enum {
    FILE_LIMIT = 16 << 10,
    /* The fields of /proc/PID/stat, as proc(5) numbers them. */
    FIELD_STATE = 3,
    FIELD_PARENT = 4,
    FIELD_UTIME = 14,
    FIELD_CSTIME = 17,
    MAX_PASSES = 4,
};

struct process {
    pid_t pid, parent;
    uint64_t ticks; /* with those of the children that it has waited for, which is how short-lived ones are counted */
};

typedef LIST_TYPE(struct process) process_list;

static void process_list_free(process_list *list)
{
    free(list->items);
}

static int read_proc_file(pid_t pid, const char *name, struct buf *out)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, name);
    return read_file_at(AT_FDCWD, path, FILE_LIMIT, out);
}

static bool read_process(pid_t pid, struct process *ret)
{
    AUTO_BUF struct buf text = { 0 };
    /* The process chooses its name, which ends at the last parenthesis. */
    const char *name_end = read_proc_file(pid, "stat", &text) < 0 ? NULL : strrchr(buf_str(&text), ')');
    if (!name_end)
        return false;
    *ret = (struct process){ .pid = pid };
    struct slice rest = slice_trim(slice_of(name_end + 1)), field;
    for (int number = FIELD_STATE; number <= FIELD_CSTIME && slice_take_field(&rest, ' ', &field); number++) {
        uint64_t value = 0;
        slice_to_uint(field, INT64_MAX, &value);
        if (number == FIELD_PARENT)
            ret->parent = (pid_t)value;
        if (number >= FIELD_UTIME)
            ret->ticks += value;
    }
    return true;
}

static int list_processes(process_list *all, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    int r = list_dir_at(AT_FDCWD, "/proc", &names);
    if (r < 0)
        return error_code(err, r, "cannot list /proc");
    STRV_EACH(name, &names) {
        uint64_t pid;
        struct process process;
        if (slice_to_uint(slice_of(name), INT32_MAX, &pid) && read_process((pid_t)pid, &process))
            LIST_ADD(all, process);
    }
    return 0;
}

/* Each process comes after its parent. It is taken out of `all`, so a pid that was reused meanwhile makes no loop. */
static void take_family(process_list *all, pid_t supervisor, process_list *family)
{
    LIST_ADD(family, { .pid = supervisor });
    for (size_t i = 0; i < family->len; i++) {
        LIST_EACH(process, all) {
            if (process->parent != family->items[i].pid || process->pid == supervisor)
                continue;
            LIST_ADD(family, *process);
            process->parent = -1;
        }
    }
}

/* A child that is waited for between its parent's turn and its own would count in neither, so the sum is then made again. */
static uint64_t count_ticks(process_list *family)
{
    uint64_t ticks = 0;
    size_t before = 0;
    for (int pass = 0; pass < MAX_PASSES && family->len != before; pass++) {
        before = family->len;
        ticks = 0;
        for (size_t i = 0; i < family->len;) {
            if (read_process(family->items[i].pid, &family->items[i]))
                ticks += family->items[i++].ticks;
            else
                LIST_REMOVE(family, i);
        }
    }
    return ticks;
}

struct memory {
    uint64_t own, shared; /* the second lies in a tmpfs */
};

/* The proportional size divides each page among the processes that map it. */
static void add_memory(pid_t pid, struct memory *sum)
{
    AUTO_BUF struct buf text = { 0 };
    if (read_proc_file(pid, "smaps_rollup", &text) == 0) {
        uint64_t all = memory_number(buf_str(&text), "Pss:", 0);
        uint64_t shared = MIN(all, memory_number(buf_str(&text), "Pss_Shmem:", 0));
        sum->own += (all - shared) << 10;
        sum->shared += shared << 10;
    } else if (read_proc_file(pid, "status", &text) == 0) {
        /* A helper that holds secrets shows its mappings to root alone. */
        sum->own += memory_number(buf_str(&text), "RssAnon:", 0) << 10;
    }
}

/* Returns the device of that process's /dev/shm, or 0. */
static dev_t measure_shm(pid_t pid, uint64_t *ret_bytes)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/root", pid);
    AUTO_CLOSE int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int shm = root < 0 ? -1 : open_beneath(root, "dev/shm", O_PATH | O_DIRECTORY);
    struct statfs room;
    struct stat st;
    if (shm < 0 || fstatfs(shm, &room) < 0 || room.f_type != TMPFS_MAGIC || fstat(shm, &st) < 0)
        return 0;
    *ret_bytes = (room.f_blocks - room.f_bfree) * (uint64_t)room.f_frsize;
    return st.st_dev;
}

/* Files in the sandbox's /dev/shm take memory also while nothing maps them. Init is the child that has its own. */
static uint64_t bytes_in_shm(const process_list *family, pid_t supervisor)
{
    uint64_t bytes = 0;
    dev_t hosts = measure_shm(supervisor, &bytes);
    LIST_EACH(process, family) {
        dev_t device = process->parent == supervisor ? measure_shm(process->pid, &bytes) : 0;
        if (device != 0 && device != hosts)
            return bytes;
    }
    return 0;
}

static json_t *measure_one(process_list *all, pid_t supervisor)
{
    CLEANUP(process_list_free) process_list family = { 0 };
    take_family(all, supervisor, &family);
    uint64_t cpu_ms = count_ticks(&family) * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    int64_t now = monotonic_ms();
    struct memory memory = { 0 };
    LIST_EACH(process, &family)
        add_memory(process->pid, &memory);
    uint64_t in_shm = bytes_in_shm(&family, supervisor);
    uint64_t bytes = memory.own + MAX(memory.shared, in_shm);
    return json_pack("{s:i, s:I, s:I, s:I}", "supervisor", supervisor, "time", (json_int_t)now, "cpu",
                     (json_int_t)cpu_ms, "memory", (json_int_t)bytes);
}

int usage_measure(const json_t *sandboxes, struct error *err)
{
    CLEANUP(process_list_free) process_list all = { 0 };
    AUTO_JSON json_t *samples = json_object();
    JSON_EACH(sandbox, sandboxes) {
        const char *id = json_get_text(sandbox, "id");
        pid_t supervisor = control_supervisor_pid(&(struct sandbox){ .id = (char *)id });
        if (supervisor <= 0)
            continue;
        int r = all.len == 0 ? list_processes(&all, err) : 0;
        if (r < 0)
            return r;
        json_object_set_new(samples, id, measure_one(&all, supervisor));
    }
    task_send(take_ptr(&samples));
    return 0;
}
