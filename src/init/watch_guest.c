/* The guest's half of init/watch.h. */
#include <arpa/inet.h>
#include <linux/filter.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/syscalls.h"
#include "init/allow_list.h"
#include "init/guest_cache.h"
#include "init/watch.h"
#include "init/watch_caller.h"
#include "init/watch_replay.h"
#include "init/watch_users.h"
#include "wire/init.h"

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5) /* Linux 5.19 */
#endif

enum {
    SWEEP_INTERVAL_MS = 2000,
    SWEEP_REST_FACTOR = 50, /* a sweep is followed by a rest at least so many times as long */
    LISTENER_FD = 3,
    STREAM_FD,
};

struct server {
    int stream; /* -1 once the host has hung up */
    dev_t device;
    struct shadows shadows;
    int64_t next_sweep_ms;
    time_t lost_since; /* not 0 while there are lost events to make up for */
};

int watch_intercept(struct error *err)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_AUDIT_ARCH, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_inotify_add_watch, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = { ARRAY_LEN(steps), steps };
    /* This filter is no barrier, so it should not turn on the kernel's defences against speculation. */
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    /* Programs do not expect a signal to interrupt this call. An older kernel cannot prevent that. */
    long listener =
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &filter);
    if (listener < 0 && errno == EINVAL)
        listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
    if (listener < 0)
        return error_errno(err, "cannot intercept inotify, which KITBOX_WATCH=off does without");
    return (int)listener;
}

/* Replays the next frame if it has events. Returns its type. */
static int receive(struct server *server, struct buf *payload)
{
    int type = frame_receive(server->stream, payload);
    if (type < 0)
        close_fd(&server->stream);
    struct slice events = buf_slice(payload);
    uint32_t complete_until;
    if (type != FRAME_WATCH_EVENTS || !slice_take_uint(&events, sizeof complete_until, &complete_until))
        return type;
    /* A file's time comes from a coarser clock, and may be a little behind. */
    if (!watch_replay(&server->shadows, events) && server->lost_since == 0)
        server->lost_since = (time_t)complete_until - 1;
    return type;
}

/* Events are replayed until the answer comes, so any shadow may be gone afterwards. */
static int ask(struct server *server, enum frame_type type, struct slice request)
{
    AUTO_BUF struct buf payload = { 0 };
    int r = frame_send(server->stream, type, request);
    while (r >= 0 && r != FRAME_WATCH_RESULT)
        r = receive(server, &payload);
    return r < 0 ? -EIO : (int)frame_number(buf_slice(&payload));
}

static void add_number(struct buf *request, uint32_t number)
{
    uint32_t bytes = htonl(number);
    buf_add(request, &bytes, sizeof bytes);
}

static int ask_to_watch(struct server *server, const char *path, uint32_t mask)
{
    AUTO_BUF struct buf request = { 0 };
    add_number(&request, mask);
    buf_add_str(&request, path);
    return ask(server, FRAME_WATCH, buf_slice(&request));
}

static void ask_to_unwatch(struct server *server, int id)
{
    uint32_t bytes = htonl((uint32_t)id);
    ask(server, FRAME_UNWATCH, (struct slice){ (const char *)&bytes, sizeof bytes });
}

static bool all_are_watched(const struct shadows *shadows, const struct watched_inodes *watched)
{
    for (size_t i = 0; i < shadows->count; i++)
        if (!watched_inodes_has(watched, shadows->items[i]->inode))
            return false;
    return true;
}

/* Frees the shadows that nobody watches any more, and their watches on the host. */
static void sweep(struct server *server)
{
    /* The server holds open what the guest remembers, and the host reports no deletion of what is held open. */
    guest_cache_drop();
    int64_t began = monotonic_ms();
    CLEANUP(watched_inodes_free) struct watched_inodes watched = { 0 };
    watched_inodes_scan(&watched, server->device);
    /* One scan can miss a descriptor that passes to a child meanwhile, as when a program becomes a daemon. */
    if (!all_are_watched(&server->shadows, &watched))
        watched_inodes_scan(&watched, server->device);
    int64_t ended = monotonic_ms();
    server->next_sweep_ms = ended + MAX((ended - began) * SWEEP_REST_FACTOR, SWEEP_INTERVAL_MS);

    AUTO_BUF struct buf ids = { 0 };
    for (size_t i = server->shadows.count; i-- > 0;) {
        struct shadow *shadow = server->shadows.items[i];
        if (watched_inodes_has(&watched, shadow->inode))
            continue;
        add_number(&ids, (uint32_t)shadow->id);
        shadow_remove(&server->shadows, shadow);
    }
    for (struct slice rest = buf_slice(&ids), part;
         rest.len > 0 && slice_take(&rest, MIN(rest.len, FRAME_CHUNK), &part);)
        ask(server, FRAME_UNWATCH, part);
}

/* The original may have been deleted or replaced unheard, so the shadow follows whatever has its path now. */
static void catch_up_one(struct server *server, int id, time_t since)
{
    struct shadow *shadow = shadow_find(&server->shadows, id);
    if (!shadow)
        return;
    int current = ask_to_watch(server, shadow->path, shadow->mask);
    shadow = shadow_find(&server->shadows, id);
    bool unclaimed = current >= 0 && !shadow_find(&server->shadows, current);
    if (shadow && unclaimed)
        shadow_set_id(&server->shadows, shadow, current);
    if (shadow && shadow->id == current)
        shadow_catch_up(shadow, since);
    else if (shadow)
        shadow_remove(&server->shadows, shadow);
    else if (unclaimed)
        ask_to_unwatch(server, current);
    if (current != id)
        ask_to_unwatch(server, id);
}

/* The host's queue has overflowed. Nothing can put IN_Q_OVERFLOW in a caller's queue, so we compare the folders. */
static void catch_up(struct server *server)
{
    time_t since = server->lost_since;
    server->lost_since = 0;
    guest_cache_drop();
    size_t count = server->shadows.count;
    AUTO_FREE int *ids = xcalloc(count + 1, sizeof *ids);
    for (size_t i = 0; i < count; i++)
        ids[i] = server->shadows.items[i]->id;
    for (size_t i = 0; i < count; i++)
        catch_up_one(server, ids[i], since);
}

/*
 * A shadow needs every change to its entries, whatever the caller wants. An open is replayed together with its close,
 * since only that tells whether it was for writing.
 */
static uint32_t host_mask(const struct watch_call *call)
{
    uint32_t mask = call->mask & (IN_ACCESS | IN_MODIFY | IN_ATTRIB | IN_CLOSE);
    if (call->mask & IN_OPEN)
        mask |= IN_CLOSE;
    if (call->is_folder)
        mask |= IN_ONLYDIR | IN_CREATE | IN_DELETE | IN_MOVE;
    return mask | IN_MOVE_SELF;
}

/* Returns what the caller's inotify_add_watch() is to return. */
static int add_watch(struct server *server, const struct watch_call *call)
{
    uint32_t mask = host_mask(call);
    int id = ask_to_watch(server, call->path, mask);
    if (id < 0)
        return id;
    struct shadow *shadow = shadow_find(&server->shadows, id);
    int r = shadow ? 0 : shadow_make(&server->shadows, id, call->path, call->is_folder, &shadow);
    if (r < 0) {
        ask_to_unwatch(server, id);
        return r;
    }
    shadow->mask |= mask;
    free(shadow->path);
    shadow->path = xstrdup(call->path);
    int watch = inotify_add_watch(call->inotify, shadow->place, call->mask);
    return watch < 0 ? negative_errno() : watch;
}

static void serve_call(struct server *server)
{
    struct seccomp_notif notice = { 0 };
    if (ioctl(LISTENER_FD, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0)
        return;
    struct seccomp_notif_resp response = { .id = notice.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
    CLEANUP(watch_call_free) struct watch_call call = { .inotify = -1 };
    /* If the call is still valid, its process id has not passed to another. */
    if (watch_call_read(&notice, &call) && ioctl(LISTENER_FD, SECCOMP_IOCTL_NOTIF_ID_VALID, &notice.id) == 0) {
        int r = add_watch(server, &call);
        if (r == -ENOSPC) {
            sweep(server);
            r = add_watch(server, &call);
        }
        response = (struct seccomp_notif_resp){ .id = notice.id, .val = MAX(r, 0), .error = MIN(r, 0) };
    }
    /* Before the answer, so that the caller's close() is the last. */
    watch_call_free(&call);
    ioctl(LISTENER_FD, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static void serve(struct server *server)
{
    AUTO_BUF struct buf payload = { 0 };
    for (;;) {
        struct pollfd sources[] = { { .fd = server->stream, .events = POLLIN },
                                    { .fd = LISTENER_FD, .events = POLLIN } };
        int64_t patience_ms = server->shadows.count > 0 ? MAX(server->next_sweep_ms - monotonic_ms(), 0) : -1;
        if (TEMP_FAILURE_RETRY(poll(sources, ARRAY_LEN(sources), (int)patience_ms)) < 0 ||
            (sources[1].revents & POLLHUP))
            return;
        if (sources[0].revents)
            receive(server, &payload);
        if (sources[1].revents)
            serve_call(server);
        if (server->shadows.count > 0 && monotonic_ms() >= server->next_sweep_ms)
            sweep(server);
        while (server->lost_since != 0)
            catch_up(server);
    }
}

static int set_up(struct server *server, int listener, int stream, struct error *err)
{
    /* PID 1's other descriptors must close when it closes them. */
    listener = fcntl(listener, F_DUPFD, STREAM_FD + 1);
    stream = fcntl(stream, F_DUPFD, STREAM_FD + 1);
    if (dup2(listener, LISTENER_FD) < 0 || dup2(stream, STREAM_FD) < 0 || close_range(STREAM_FD + 1, ~0U, 0) < 0)
        return error_errno(err, "cannot hand the guest's file watcher its descriptors");
    prctl(PR_SET_NAME, WATCHER_NAME);
    /* Without this process, every inotify_add_watch() in the guest would fail. */
    write_text_at(AT_FDCWD, "/proc/self/oom_score_adj", "-1000");
    struct stat st;
    if (mkdir(SHADOWS, 0700) < 0 || mount("tmpfs", SHADOWS, "tmpfs", MS_NOATIME, "mode=700") < 0 ||
        stat(SHADOWS, &st) < 0)
        return error_errno(err, "cannot mount " SHADOWS);
    server->device = st.st_dev;
    return allow_list_guest_watcher(err);
}

int watch_guest_main(int listener, int stream)
{
    AUTO_ERROR struct error err = { 0 };
    struct server server = { .stream = STREAM_FD };
    if (set_up(&server, listener, stream, &err) < 0) {
        error_print(&err);
        return 1;
    }
    serve(&server);
    return 0;
}
