#include "init/keeper.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/message.h"
#include "base/text.h"
#include "init/allow_list.h"
#include "init/qemu_events.h"
#include "wire/mux.h"

/* To QEMU a panic looks like a power-off. Only the kernel's words on the console tell them apart. */
#define KERNEL_PANIC "Kernel panic"

enum {
    TAIL_BYTES = 16 << 10,
    QUOTED_BYTES = 400,
    EXIT_PATIENCE_MS = 3000,
};

static bool ready, stopped;
static struct buf console, monitor;

static void send_time(struct mux *mux, enum mux_type type, uint32_t id)
{
    int64_t now = realtime_ns();
    mux_send(mux, type, id, (struct slice){ (const char *)&now, sizeof now });
}

static void on_packet(struct mux *mux, enum mux_type type, UNUSED uint32_t id, UNUSED struct slice payload)
{
    if (type == MUX_CLOCK)
        send_time(mux, MUX_CLOCK, 0);
    if (type == MUX_READY && !ready)
        message_send_result(INIT_CONTROL_FD, 0, NULL);
    ready = ready || type == MUX_READY;
    stopped = stopped || type == MUX_STOPPED;
}

/* False once the supervisor wants a stop. */
static bool accept_stream(struct mux *mux)
{
    static uint32_t last_id;
    AUTO_FDS struct message_fds fds = { 0 };
    char byte;
    if (receive_with_fds(INIT_CONTROL_FD, &byte, 1, &fds) < 0) {
        mux_send(mux, MUX_STOP, 0, slice_of(""));
        return false;
    }
    if (fds.count == 1 && mux_add(mux, ++last_id, take_fd(&fds.fd[0])))
        send_time(mux, MUX_OPEN, last_id);
    return true;
}

/* Keeps the last of what comes from `fd`. */
static ssize_t read_tail(int fd, struct buf *tail)
{
    ssize_t n = recv(fd, buf_reserve(tail, TAIL_BYTES), TAIL_BYTES, MSG_DONTWAIT);
    for (ssize_t i = 0; i < n; i++)
        if (tail->data[tail->len + (size_t)i] == '\0')
            tail->data[tail->len + (size_t)i] = ' ';
    buf_commit(tail, (size_t)MAX(n, 0));
    buf_consume(tail, tail->len - MIN(tail->len, (size_t)TAIL_BYTES * 2));
    return n;
}

static char *quote_line(const char *start)
{
    AUTO_FREE char *line = xstrndup(start, MIN(strcspn(start, "\r\n"), (size_t)QUOTED_BYTES));
    return text_printable(line);
}

/*
 * The channel closes before its process can be waited for, and the others may be quicker to follow it out. So this
 * collects children for a while, and prefers the status of one that a signal has killed.
 */
static int collect_status(void)
{
    int status = 0;
    int64_t deadline = monotonic_ms() + EXIT_PATIENCE_MS;
    while (!WIFSIGNALED(status) && monotonic_ms() < deadline) {
        int one = 0;
        pid_t pid = waitpid(-1, &one, WNOHANG);
        if (pid < 0)
            break;
        if (pid == 0)
            usleep(2000);
        if (one != 0)
            status = one;
    }
    return status;
}

/*
 * The guest's kernel, our programs and QEMU all write to the console, and each begins its lines in its own way. When
 * one fails the others complain too, so the line to quote is that of the likeliest cause.
 */
static const char *find_cause(const char *said)
{
    static const char *const speakers[] = { KERNEL_PANIC, MESSAGE_PREFIX, "qemu-system" };
    TABLE_EACH(speaker, speakers) {
        const char *line = strstr(said, *speaker);
        if (line)
            return line;
    }
    return said;
}

static int explain_end(struct error *err)
{
    int status = collect_status();
    for (int i = 0; i < 64 && read_tail(KEEPER_CONSOLE_FD, &console) > 0; i++) {
    }
    const char *cause = find_cause(buf_str(&console));
    AUTO_FREE char *line = quote_line(cause);
    if (after_prefix(cause, KERNEL_PANIC))
        return error_set(err, -EIO, "the VM's kernel has crashed (%s)", line);
    if (WIFSIGNALED(status))
        return error_set(err, -EIO, "the VM's QEMU or file server was killed by signal %d (%s)", WTERMSIG(status),
                         strsignal(WTERMSIG(status)));
    if (ready && status == 0)
        return error_set(err, -EIO, "the VM has shut down by itself");
    return error_set(err, -EIO, "the VM has failed: %s", *line ? line : "it said nothing");
}

/* QEMU holds the guest before a write that failed, so its disk is as after a power cut. */
static int check_monitor(struct error *err)
{
    switch (qemu_events_take(&monitor)) {
    case QEMU_DISK_FULL:
        return error_set(err, -ENOSPC, "the host's disk is full, so the VM was stopped; make room, and start it again");
    case QEMU_DISK_FAILED:
        return error_set(err, -EIO, "the host cannot read or write the VM's disk, so the VM was stopped");
    case QEMU_STOPPED:
        return error_set(err, -EIO, "QEMU cannot go on running the guest");
    case QEMU_NO_TROUBLE:
        break;
    }
    return 0;
}

static int keep(struct mux *mux, int children, struct error *err)
{
    enum {
        CONTROL,
        CONSOLE,
        MONITOR,
        CHILDREN
    };
    struct pollfd watch[] = { [CONTROL] = { INIT_CONTROL_FD, POLLIN },
                              [CONSOLE] = { KEEPER_CONSOLE_FD, POLLIN },
                              [MONITOR] = { KEEPER_MONITOR_FD, POLLIN },
                              [CHILDREN] = { children, POLLIN } };
    int r = 0;
    while (r == 0 && !stopped) {
        r = mux_turn(mux, watch, ARRAY_LEN(watch), -1);
        if (r == -EPROTO)
            return error_set(err, r, "the guest broke the protocol of its channel, so the VM was stopped");
        if (!stopped && (r < 0 || watch[CHILDREN].revents))
            return explain_end(err);
        if (watch[CONTROL].revents && !accept_stream(mux))
            watch[CONTROL].fd = -1;
        if (watch[CONSOLE].revents && read_tail(KEEPER_CONSOLE_FD, &console) == 0)
            watch[CONSOLE].fd = -1;
        if (watch[MONITOR].revents && read_tail(KEEPER_MONITOR_FD, &monitor) == 0)
            watch[MONITOR].fd = -1;
        r = watch[MONITOR].revents ? check_monitor(err) : 0;
    }
    return r < 0 || watch[CONTROL].fd < 0 ? r : error_set(err, -EIO, "the sandbox's init has ended");
}

int keeper_main(void)
{
    prctl(PR_SET_NAME, KEEPER_NAME);
    /* QEMU may have our user id, and must not get at our socket to the supervisor. */
    prctl(PR_SET_DUMPABLE, 0);
    /* The usual soft limit is below MUX_MAX_STREAMS. */
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    signal(SIGPIPE, SIG_IGN);
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    /* It has been blocked since before the first child. One that is merely paused has not ended. */
    sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = _exit, .sa_flags = SA_NOCLDSTOP }, NULL);
    AUTO_CLOSE int children = signalfd(-1, &wanted, SFD_CLOEXEC);
    static const char greeting[] = "{\"execute\":\"qmp_capabilities\"}\n";
    write_all(KEEPER_MONITOR_FD, greeting, strlen(greeting));
    fcntl(KEEPER_CHANNEL_FD, F_SETFL, O_NONBLOCK);

    AUTO_ERROR struct error err = { 0 };
    CLEANUP(mux_free) struct mux mux = { .channel = KEEPER_CHANNEL_FD, .on_packet = on_packet };
    mux_add(&mux, MUX_WATCH_STREAM, KEEPER_WATCH_FD);
    int r = allow_list_keeper(&err);
    if (r == 0)
        r = keep(&mux, children, &err);
    if (r < 0)
        message_send_result(INIT_CONTROL_FD, r, &err);
    return r < 0;
}
