/* The host's half of init/watch.h. The guest may be hostile. */
#include <arpa/inet.h>
#include <limits.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/fs.h"
#include "init/allow_list.h"
#include "init/watch.h"
#include "wire/init.h"

enum {
    BATCH_BYTES = 16 << 10,
    LONGEST_EVENT = sizeof(struct inotify_event) + NAME_MAX + 1,
    RENAME_PATIENCE_MS = 10,
};

struct watcher {
    int stream, root;
    int inotify;         /* -1 until the first watch, since a user may have only a few */
    uint32_t drained_at; /* when its queue was last empty */
    struct buf unsent;   /* events */
};

static uint32_t now_s(void)
{
    return (uint32_t)(realtime_ms() / 1000);
}

/* The guest has resolved its links itself, so none is followed here. Returns the watch's id. */
static int watch_path(const struct watcher *watcher, char *path, uint32_t mask)
{
    char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    if (streq(name, ".."))
        return -EXDEV;
    if (slash)
        *slash = '\0';
    struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                            .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
    AUTO_CLOSE int folder = (int)syscall(SYS_openat2, watcher->root, slash ? path : ".", &how, sizeof how);
    if (folder < 0 || fchdir(folder) < 0)
        return negative_errno();
    int id = inotify_add_watch(watcher->inotify, name, mask | IN_MASK_ADD | IN_DONT_FOLLOW);
    int r = id < 0 ? negative_errno() : id;
    /* The kernel reports a folder's deletion only once nobody is in it. */
    return fchdir(watcher->root) < 0 ? negative_errno() : r;
}

static int add_watch(struct watcher *watcher, struct slice request)
{
    uint32_t mask;
    if (!slice_take_uint(&request, sizeof mask, &mask) || memchr(request.data, '\0', request.len))
        return -EINVAL;
    if (request.len >= PATH_MAX)
        return -ENAMETOOLONG;
    if (watcher->inotify < 0) {
        watcher->drained_at = now_s();
        watcher->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    }
    if (watcher->inotify < 0)
        return negative_errno();
    AUTO_FREE char *path = slice_dup(request);
    return watch_path(watcher, path, mask & (IN_ALL_EVENTS | IN_ONLYDIR));
}

static int remove_watches(const struct watcher *watcher, struct slice request)
{
    for (uint32_t id; slice_take_uint(&request, sizeof id, &id);)
        inotify_rm_watch(watcher->inotify, (int)id);
    return 0;
}

static int answer(struct watcher *watcher)
{
    AUTO_BUF struct buf request = { 0 };
    int type = frame_receive(watcher->stream, &request);
    if (type != FRAME_WATCH && type != FRAME_UNWATCH)
        return -EPROTO;
    int result =
        type == FRAME_WATCH ? add_watch(watcher, buf_slice(&request)) : remove_watches(watcher, buf_slice(&request));
    return frame_send_number(watcher->stream, FRAME_WATCH_RESULT, (uint32_t)result);
}

/* How many bytes of the unsent events can go now. The first half of a rename waits, if more is coming. */
static size_t sendable(const struct watcher *watcher)
{
    struct inotify_event last = { 0 };
    size_t start = 0;
    for (size_t next = 0; next < watcher->unsent.len; next += sizeof last + last.len) {
        start = next;
        memcpy(&last, watcher->unsent.data + start, sizeof last);
    }
    struct pollfd more = { .fd = watcher->inotify, .events = POLLIN };
    return (last.mask & IN_MOVED_FROM) && poll(&more, 1, RENAME_PATIENCE_MS) > 0 ? start : watcher->unsent.len;
}

/* This blocks while the guest does not read. Events then wait in the kernel's queue, which is bounded. */
static int forward_events(struct watcher *watcher)
{
    uint32_t complete_until = htonl(watcher->drained_at), began = now_s();
    ssize_t n = read(watcher->inotify, buf_reserve(&watcher->unsent, BATCH_BYTES), BATCH_BYTES);
    if (n < 0)
        return errno == EAGAIN ? 0 : negative_errno();
    buf_commit(&watcher->unsent, (size_t)n);
    if (n <= BATCH_BYTES - LONGEST_EVENT)
        watcher->drained_at = began;

    size_t len = sendable(watcher);
    AUTO_BUF struct buf payload = { 0 };
    buf_add(&payload, &complete_until, sizeof complete_until);
    buf_add(&payload, watcher->unsent.data, len);
    buf_consume(&watcher->unsent, len);
    return frame_send(watcher->stream, FRAME_WATCH_EVENTS, buf_slice(&payload));
}

void watch_host_serve(int stream, int root, int ended)
{
    struct watcher watcher = { .stream = stream, .root = root, .inotify = -1 };
    for (int r = 0; r >= 0;) {
        struct pollfd sources[] = { { .fd = watcher.inotify, .events = POLLIN },
                                    { .fd = stream, .events = POLLIN },
                                    { .fd = ended, .events = POLLIN } };
        if (TEMP_FAILURE_RETRY(poll(sources, ARRAY_LEN(sources), -1)) < 0 || sources[2].revents)
            break;
        /* Events go first, so that a new watch does not hear of what came before it. */
        if (sources[0].revents)
            r = forward_events(&watcher);
        if (r >= 0 && sources[1].revents)
            r = answer(&watcher);
    }
    close_fd(&watcher.inotify);
    buf_free(&watcher.unsent);
}

int watch_host_main(void)
{
    prctl(PR_SET_NAME, WATCHER_NAME);
    /* QEMU may have our user id, and must not get at our root. */
    prctl(PR_SET_DUMPABLE, 0);
    AUTO_ERROR struct error err = { 0 };
    AUTO_CLOSE int root = open_dir_at(AT_FDCWD, "/");
    int r = root < 0 ? error_code(&err, root, "cannot open the folders to watch") : allow_list_host_watcher(&err);
    if (r < 0) {
        error_print(&err);
        return 1;
    }
    watch_host_serve(WATCHER_STREAM_FD, root, WATCHER_SERVER_FD);
    close(WATCHER_STREAM_FD);
    /* The keeper takes the end of any of its children for a failure of the VM, so this one must not be first. */
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){ .fd = WATCHER_SERVER_FD, .events = POLLIN }, 1, -1));
    return 0;
}
