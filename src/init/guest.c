/* PID 1 of a microVM. It stays in the initramfs, out of the sandbox's sight, and carries the streams. */
#include "init/guest.h"

#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <termios.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/message.h"
#include "base/syscalls.h"
#include "init/guest_cache.h"
#include "init/watch.h"
#include "linux/modules.h"
#include "wire/init.h"
#include "wire/mux.h"

enum {
    DEVICE_PATIENCE_MS = 10000,
    CLOCK_INTERVAL_MS = 5000,
    CLOCK_TOLERANCE_MS = 20,
    OPEN_FILES = 1 << 20,
};

static int control = -1;
static int64_t clock_asked_ms;

static const struct {
    const char *path, *value;
} settings[] = {
    { "/proc/sys/kernel/modprobe", GUEST_MODPROBE },
    /* Little is lost with a killed VM, and a stop has little left to write. */
    { "/proc/sys/vm/dirty_expire_centisecs", "100" },
    { "/proc/sys/vm/dirty_writeback_centisecs", "100" },
    { "/proc/sys/vm/dirty_bytes", "134217728" },
    /* The default follows from the memory, and would be lower than the host's. */
    { "/proc/sys/fs/inotify/max_user_watches", "1048576" },
    { "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0" },
    { "/proc/sys/net/ipv4/ping_group_range", "0 65535" },
};

static int mount_at(const char *type, const char *source, const char *name, const char *options, struct error *err)
{
    AUTO_FREE char *path = xasprintf("/%s", name);
    mkdir(path, 0755);
    return mount(source, path, type, MS_NOATIME, options) < 0 ? error_errno(err, "cannot mount %s", name) : 0;
}

/* The node of the device whose attribute, in a file that `pattern` matches, is `label`. Devices take a moment. */
static char *await_device(const char *pattern, const char *label)
{
    for (int64_t deadline = monotonic_ms() + DEVICE_PATIENCE_MS; monotonic_ms() < deadline; usleep(2000)) {
        CLEANUP(globfree) glob_t found = { 0 };
        glob(pattern, 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) {
            AUTO_BUF struct buf text = { 0 };
            read_file_at(AT_FDCWD, found.gl_pathv[i], 256, &text);
            *strrchr(found.gl_pathv[i], '/') = '\0';
            if (slice_is(slice_trim(buf_slice(&text)), label))
                return xasprintf("/dev%s", strrchr(found.gl_pathv[i], '/'));
        }
    }
    return NULL;
}

static int mount_disk(const char *name, bool journaled, struct error *err)
{
    AUTO_FREE char *node = await_device("/sys/block/vd*/serial", name);
    AUTO_FREE char *options =
        xasprintf("discard,noinit_itable,no_prefetch_block_bitmaps,errors=%s", journaled ? "panic,commit=1" : "panic");
    if (!node)
        return error_set(err, -ENODEV, "there is no %s disk", name);
    int r = mount_at("ext4", node, name, options, err);
    if (r < 0 && journaled)
        return error_set(err, r, "cannot mount the %s disk (%s); start the sandbox again, which checks that disk", name,
                         strerror(-r));
    return r;
}

static int mount_storage(const json_t *config, struct error *err)
{
    bool journaled = !json_get_bool(config, "disposable");
    int r = mount_at("virtiofs", EXPORT_SYSTEM, EXPORT_SYSTEM, NULL, err);
    if (r >= 0)
        r = mount_disk(DISK_ROOT, journaled, err);
    if (r >= 0 && json_get_bool(config, "engine"))
        r = mount_disk(DISK_ENGINE, journaled, err);
    JSON_EACH(share, json_object_get(config, "shares")) {
        const char *export = json_get_str(share, "export");
        if (r >= 0 && export && access(export, F_OK) < 0)
            r = mount_at("virtiofs", export, export, NULL, err);
    }
    return r;
}

static int prepare_machine(const json_t *config, struct error *err)
{
    int r = mount_at("proc", "proc", "proc", NULL, err) ?: mount_at("sysfs", "sysfs", "sys", NULL, err);
    if (r >= 0)
        r = mount_at("devtmpfs", "devtmpfs", "dev", NULL, err);
    JSON_EACH(module, json_object_get(config, "modules"))
        if (r >= 0 && (r = modules_load(AT_FDCWD, json_string_value(module))) < 0)
            return error_code(err, r, "cannot load %s", json_string_value(module));
    if (r >= 0)
        r = mount_storage(config, err);
    TABLE_EACH(setting, settings)
        if (r >= 0 && (r = write_text_at(AT_FDCWD, setting->path, setting->value)) < 0)
            return error_code(err, r, "cannot set %s", setting->path);
    const char *hostname = json_get_text(config, "hostname");
    if (r >= 0 && (sethostname(hostname, strlen(hostname)) < 0 ||
                   setrlimit(RLIMIT_NOFILE, &(struct rlimit){ OPEN_FILES, OPEN_FILES }) < 0))
        return error_errno(err, "cannot set the host name and limits");
    return r < 0 ? r : guest_network(err) ?: guest_usb(config, err);
}

static int open_channel(struct error *err)
{
    AUTO_FREE char *node = await_device("/sys/class/virtio-ports/*/name", GUEST_PORT);
    int channel = node ? open(node, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    if (channel < 0)
        return error_set(err, -ENODEV, "there is no channel to the host");
    /* It looks hung up until the host's side has been announced. */
    for (struct pollfd port = { channel, POLLOUT }; poll(&port, 1, -1) > 0 && (port.revents & POLLHUP);)
        usleep(1000);
    return channel;
}

/* A time from the host may have been under way for long, so it proves only that we are behind, unless it is `fresh`. */
static void adopt_time(struct slice payload, bool fresh)
{
    int64_t host;
    if (payload.len != sizeof host)
        return;
    memcpy(&host, payload.data, sizeof host);
    int64_t behind_ms = (host - realtime_ns()) / 1000000;
    if (behind_ms > CLOCK_TOLERANCE_MS || (fresh && behind_ms < -2L * CLOCK_TOLERANCE_MS))
        clock_settime(CLOCK_REALTIME, &(struct timespec){ host / 1000000000, host % 1000000000 });
}

static void open_stream(struct mux *mux, uint32_t id)
{
    guest_cache_drop();
    int pair[2];
    bool paired = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0;
    AUTO_FDS struct message_fds theirs = { { paired ? pair[1] : -1 }, 1 };
    if (paired && mux_add(mux, id, pair[0])) {
        send_with_fds(control, "s", 1, &theirs);
    } else {
        mux_send(mux, MUX_UNWANTED, id, slice_of(""));
        mux_send(mux, MUX_END, id, slice_of(""));
    }
}

static void on_packet(struct mux *mux, enum mux_type type, uint32_t id, struct slice payload)
{
    adopt_time(payload, type == MUX_CLOCK && monotonic_ms() - clock_asked_ms <= CLOCK_TOLERANCE_MS);
    if (type == MUX_OPEN)
        open_stream(mux, id);
    else if (type == MUX_STOP)
        close_fd(&control);
}

static void start_watcher(struct mux *mux, int listener)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return;
    AUTO_CLOSE int stream = pair[1];
    if (mux_add(mux, MUX_WATCH_STREAM, pair[0]) && fork() == 0)
        _exit(watch_guest_main(listener, stream));
}

/* Takes ownership of `listener`, which may be -1. Its server starts when a program first asks for a watch. */
static void serve_until_ended(struct mux *mux, int sandbox, int listener)
{
    struct pollfd others[] = { { .fd = sandbox, .events = POLLIN }, { .fd = listener, .events = POLLIN } };
    struct pollfd *ended = &others[0], *asked = &others[1];
    mux_send(mux, MUX_READY, 0, slice_of(""));
    clock_asked_ms = monotonic_ms();
    while (!ended->revents && mux_turn(mux, others, ARRAY_LEN(others), CLOCK_INTERVAL_MS) == 0) {
        if (asked->revents & POLLIN)
            start_watcher(mux, asked->fd);
        if (asked->revents)
            close_fd(&asked->fd);
        if (monotonic_ms() - clock_asked_ms < CLOCK_INTERVAL_MS)
            continue;
        clock_asked_ms = monotonic_ms();
        mux_send(mux, MUX_CLOCK, 0, slice_of(""));
    }
}

static void close_disks(const json_t *config)
{
    static const char *const disks[] = { "/" DISK_ENGINE, "/" DISK_ROOT };
    TABLE_EACH(path, disks) {
        AUTO_CLOSE int disk = json_get_bool(config, "disposable") ? -1 : open(*path, O_RDONLY | O_CLOEXEC);
        if (disk >= 0)
            syncfs(disk);
        close_fd(&disk);
        umount(*path);
    }
}

static int become_sandbox(const json_t *config, int inside, struct error *err)
{
    struct message_fds listener = { .count = access(GUEST_FOLDERS "/" EXPORT_WATCHED, F_OK) == 0 };
    int r = 0;
    if (listener.count > 0)
        r = listener.fd[0] = watch_intercept(err);
    if (r >= 0)
        r = guest_enter_root(config, err);
    if (r < 0) {
        message_send_result(inside, r, err);
        _exit(1);
    }
    AUTO_JSON json_t *done = json_object();
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (message_send(inside, done, &listener) < 0 || null < 0 || dup2(null, STDIN_FILENO) < 0 ||
        dup2(null, STDOUT_FILENO) < 0 || dup2(null, STDERR_FILENO) < 0 || dup2(inside, INIT_CONTROL_FD) < 0)
        _exit(1);
    return close_range(INIT_CONTROL_FD + 1, ~0U, 0);
}

/* Returns 0 in the sandbox's init, and otherwise only on failure. */
static int run_machine(struct error *err)
{
    AUTO_JSON json_t *config = json_load_file(GUEST_CONFIG, 0, NULL);
    int r = prepare_machine(config, err), pair[2], sandbox = -1;
    if (r < 0)
        return r;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot make a socket");
    long pid = syscall(SYS_clone, CLONE_NEWNS | CLONE_NEWPID | CLONE_PIDFD | SIGCHLD, NULL, &sandbox, NULL, NULL);
    if (pid <= 0)
        return pid < 0 ? error_errno(err, "cannot start the sandbox's init") : become_sandbox(config, pair[1], err);
    close(pair[1]);
    control = pair[0];
    struct message_fds listener = { .fd = { -1 } };
    r = message_receive_reply(control, "the sandbox's init", NULL, &listener, err);
    struct mux mux = { .channel = r < 0 ? r : open_channel(err), .on_packet = on_packet };
    if (mux.channel < 0)
        return mux.channel;

    serve_until_ended(&mux, sandbox, listener.fd[0]);
    close_disks(config);
    mux_send(&mux, MUX_STOPPED, 0, slice_of(""));
    while (mux_turn(&mux, NULL, 0, -1) == 0) {
    }
    mux_free(&mux);
    return error_set(err, -EPIPE, "the host has hung up");
}

void guest_boot(void)
{
    AUTO_ERROR struct error err = { 0 };
    clearenv();
    if (run_machine(&err) == 0)
        return;
    error_print(&err);
    /* The console is how the host learns why. */
    tcdrain(STDERR_FILENO);
    reboot(RB_AUTOBOOT);
    _exit(1);
}
