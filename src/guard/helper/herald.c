#include "guard/helper/herald.h"

#include <limits.h>
#include <linux/fuse.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "base/fs.h"

enum {
    /* With this much waiting, programs no longer hear of each change. They still see it. */
    MAX_BACKLOG_BYTES = 4 << 20,
};

/* The folder's path follows it. */
struct bulletin {
    uint64_t folder;
    enum news news;
    mode_t type;
    size_t path_len;
    char name[NAME_MAX + 1];
};

static struct {
    pid_t pid;
    int pipe;
    struct buf backlog;
    size_t sent;
    struct bulletin *current; /* shared by the two processes */
} herald = { .pipe = -1 };

static void forget_name(int device, const struct bulletin *bulletin)
{
    size_t len = strlen(bulletin->name);
    struct fuse_notify_inval_entry_out entry = { .parent = bulletin->folder, .namelen = (uint32_t)len };
    struct fuse_out_header header = { .len = (uint32_t)(sizeof header + sizeof entry + len + 1),
                                      .error = FUSE_NOTIFY_INVAL_ENTRY };
    struct iovec parts[] = { { &header, sizeof header },
                             { &entry, sizeof entry },
                             { (char *)bulletin->name, len + 1 } };
    /* It fails if the kernel has forgotten the name already. */
    (void)!writev(device, parts, ARRAY_LEN(parts));
}

/* It opens no file: closing one waits for the server in a way that not even SIGKILL ends. */
static void repeat(int mount, const char *path, const struct bulletin *bulletin)
{
    AUTO_CLOSE int folder = open_beneath(mount, path, O_PATH | O_DIRECTORY);
    const char *name = bulletin->name;
    mode_t type = bulletin->type;
    if (folder < 0)
        return;
    if (bulletin->news == NEWS_REMOVED) {
        unlinkat(folder, name, S_ISDIR(type) ? AT_REMOVEDIR : 0);
        return;
    }
    if (bulletin->news == NEWS_MADE && S_ISDIR(type))
        mkdirat(folder, name, 0);
    else if (bulletin->news == NEWS_MADE && S_ISLNK(type))
        (void)!symlinkat(".", folder, name);
    else if (bulletin->news == NEWS_MADE)
        mknodat(folder, name, type, 0);
    /* A change of the modification time alone is reported as IN_MODIFY, and one of both times as IN_ATTRIB. */
    struct timespec times[] = { { .tv_nsec = bulletin->news == NEWS_ATTRIBUTES ? UTIME_NOW : UTIME_OMIT },
                                { .tv_nsec = UTIME_NOW } };
    if (bulletin->news == NEWS_ATTRIBUTES || S_ISREG(type))
        utimensat(folder, name, times, AT_SYMLINK_NOFOLLOW);
}

static __attribute__((noreturn)) void work(int pipe, int device, int mount)
{
    struct bulletin *bulletin = herald.current;
    char path[PATH_MAX];
    while (read_exact(pipe, bulletin, sizeof *bulletin) == 0 && bulletin->path_len < sizeof path &&
           read_exact(pipe, path, bulletin->path_len) == 0) {
        path[bulletin->path_len] = '\0';
        if (bulletin->news == NEWS_STALE || bulletin->news == NEWS_MADE)
            forget_name(device, bulletin);
        if (bulletin->news != NEWS_STALE)
            repeat(mount, path, bulletin);
        if (bulletin->news == NEWS_REMOVED)
            forget_name(device, bulletin);
    }
    _exit(0);
}

/* It must not keep the server's own descriptor for the connection, or requests would hang if the server died. */
static void close_others(int a, int b, int c)
{
    int last = MAX(a, MAX(b, c));
    for (int fd = 3; fd < last; fd++)
        if (fd != a && fd != b && fd != c)
            close(fd);
    close_range((unsigned)last + 1, ~0U, 0);
}

int herald_start(int device, int mount, int (*confine)(struct error *err), struct error *err)
{
    int ends[2];
    herald.current = mmap(NULL, sizeof *herald.current, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (herald.current == MAP_FAILED || pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[1], F_SETFL, O_NONBLOCK) < 0)
        return error_errno(err, "cannot start the guard's second process");
    herald.pid = fork();
    if (herald.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close_others(ends[0], device, mount);
        if (confine(err) < 0)
            _exit(1);
        work(ends[0], device, mount);
    }
    close_fd(&ends[0]);
    herald.pipe = ends[1];
    return herald.pid < 0 ? error_errno(err, "cannot start the guard's second process") : 0;
}

void herald_send(enum news news, const struct node *folder, const char *name, mode_t type)
{
    AUTO_FREE char *path = node_relative_path(folder);
    bool is_told = path && strlen(path) < PATH_MAX && herald.backlog.len - herald.sent < MAX_BACKLOG_BYTES;
    if (strlen(name) > NAME_MAX || (!is_told && (news == NEWS_WRITTEN || news == NEWS_ATTRIBUTES)))
        return;
    struct bulletin bulletin = { node_id(folder), is_told ? news : NEWS_STALE, type, is_told ? strlen(path) : 0 };
    memcpy(bulletin.name, name, strlen(name));
    buf_add(&herald.backlog, &bulletin, sizeof bulletin);
    buf_add(&herald.backlog, path ?: "", bulletin.path_len);
}

int herald_fd(void)
{
    return herald.pipe;
}

bool herald_is_behind(void)
{
    return herald.sent < herald.backlog.len;
}

void herald_catch_up(void)
{
    ssize_t n = write(herald.pipe, buf_str(&herald.backlog) + herald.sent, herald.backlog.len - herald.sent);
    herald.sent += (size_t)MAX(n, 0);
    if (herald.sent >= herald.backlog.len / 2) {
        buf_consume(&herald.backlog, herald.sent);
        herald.sent = 0;
    }
}

bool herald_is(pid_t pid)
{
    return herald.pid > 0 && pid == herald.pid;
}

bool herald_makes(const struct node *folder, const char *name)
{
    const struct bulletin *bulletin = herald.current;
    return bulletin->news == NEWS_MADE && bulletin->folder == node_id(folder) &&
           strncmp(bulletin->name, name, sizeof bulletin->name) == 0;
}
