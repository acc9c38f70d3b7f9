#include "init/descendants.h"

#include <signal.h>
#include <sys/fsuid.h>

#include "base/fs.h"
#include "base/list.h"

enum {
    STAT_LIMIT = 4096,
    KILL_ROUNDS = 100,
    KILL_PAUSE_US = 2000,
};

struct process {
    pid_t pid, parent;
    bool is_below;
};

typedef LIST_TYPE(struct process) process_list;

/* Returns 0 for a process that has gone. */
static pid_t read_parent(const char *name)
{
    AUTO_FREE char *path = xasprintf("/proc/%s/stat", name);
    AUTO_BUF struct buf stat = { 0 };
    if (read_file_at(AT_FDCWD, path, STAT_LIMIT, &stat) < 0)
        return 0;
    /* "PID (NAME) STATE PARENT ...", where NAME may hold anything. */
    const char *name_end = strrchr(buf_str(&stat), ')');
    return name_end && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
}

static int compare_pids(const void *a, const void *b)
{
    return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

/* Lists all processes, and marks those below `root`. */
static process_list find(pid_t root)
{
    process_list all = { 0 };
    AUTO_STRV struct strv names = { 0 };
    list_dir_at(AT_FDCWD, "/proc", &names);
    STRV_EACH(name, &names) {
        uint64_t pid;
        if (slice_to_uint(slice_of(name), INT32_MAX, &pid))
            LIST_ADD(&all, { (pid_t)pid, read_parent(name) });
    }
    if (all.len > 0)
        qsort(all.items, all.len, sizeof *all.items, compare_pids);
    /* A parent has the lower number until the numbers wrap round, so this takes few passes. */
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        LIST_EACH(process, &all) {
            const struct process *parent =
                bsearch(&(struct process){ process->parent }, all.items, all.len, sizeof *all.items, compare_pids);
            if (!process->is_below && (process->parent == root || (parent && parent->is_below)))
                process->is_below = has_grown = true;
        }
    }
    return all;
}

void descendants_signal(pid_t root, int number)
{
    process_list all = find(root);
    LIST_EACH(process, &all)
        if (process->is_below)
            kill(process->pid, number);
    free(all.items);
}

/* A process that was sent SIGKILL starts no other. So we are done when a search finds only those that were. */
void descendants_kill(pid_t root)
{
    process_list earlier = { 0 };
    bool has_found_new = true;
    for (int round = 0; has_found_new && round < KILL_ROUNDS; round++) {
        process_list all = find(root);
        has_found_new = round == 0;
        LIST_EACH(process, &all) {
            const struct process *known =
                earlier.len > 0 ? bsearch(process, earlier.items, earlier.len, sizeof *process, compare_pids) : NULL;
            if (process->is_below && kill(process->pid, SIGKILL) == 0 && (!known || !known->is_below))
                has_found_new = true;
        }
        free(earlier.items);
        earlier = all;
        usleep(KILL_PAUSE_US);
    }
    free(earlier.items);
}

static bool may_read_pipe(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/fd/0", (int)pid);
    char target[16] = "";
    if (readlink(path, target, sizeof target - 1) < 0)
        return errno != ENOENT;
    return after_prefix(target, "pipe:") != NULL;
}

struct owner {
    uid_t uid;
    gid_t gid;
};

/* Only a process's own user may see its descriptors. Returns who we were. */
static struct owner look_as(struct owner owner)
{
    gid_t gid = (gid_t)setfsgid(owner.gid);
    return (struct owner){ (uid_t)setfsuid(owner.uid), gid };
}

bool descendants_include_filter(const struct account *user)
{
    process_list all = find(getpid());
    struct owner us = look_as((struct owner){ user->uid, user->gid });
    bool found = false;
    LIST_EACH(process, &all)
        found = found || (process->parent == getpid() && may_read_pipe(process->pid));
    look_as(us);
    free(all.items);
    return found;
}

/* It reads the links, since following one could wait for a filesystem that has hung. */
static bool may_have_pipe(pid_t pid, const ino_t pipes[3])
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        AUTO_FREE char *path = xasprintf("/proc/%d/fd/%d", (int)pid, fd);
        char target[32] = "";
        if (readlink(path, target, sizeof target - 1) < 0 && errno != ENOENT)
            return true;
        const char *number = after_prefix(target, "pipe:[");
        ino_t inode = number ? strtoull(number, NULL, 10) : 0;
        if (number && (inode == pipes[0] || inode == pipes[1] || inode == pipes[2]))
            return true;
    }
    return false;
}

void descendants_hang_up_on_pipes(pid_t leader, const ino_t pipes[3], const struct account *user)
{
    /* A process that was started during the search would be missed. */
    kill(-leader, SIGSTOP);
    process_list all = find(getpid());
    struct owner us = look_as((struct owner){ user->uid, user->gid });
    LIST_EACH(process, &all)
        if (process->pid == leader || (getpgid(process->pid) == leader && may_have_pipe(process->pid, pipes)))
            kill(process->pid, SIGHUP);
    look_as(us);
    free(all.items);
    kill(-leader, SIGCONT);
}
