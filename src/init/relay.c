#include "init/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "init/descendants.h"
#include "wire/init.h"

enum {
    VMSTAT_LIMIT = 64 << 10,
    /* How long output is awaited from processes that the command left behind. */
    LINGER_MS = 100,
    /* The same where one of them passes the command's own output on: in all, and without a byte. */
    FILTER_LINGER_MS = 60000,
    FILTER_SILENCE_MS = 2000,
    /* More than a pipe or terminal can hold, so all that the command itself wrote. */
    DRAIN_LIMIT = 2 << 20,
};

static void signal_command(const struct relay *relay, int number)
{
    if (relay->ended)
        return;
    if (number == SIGHUP && relay->spares_servers && !relay->terminal)
        descendants_hang_up_on_pipes(relay->pid, relay->pipes, relay->user);
    else
        kill(-relay->pid, number);
}

/* A stopped process acts on SIGHUP only once it goes on. */
static void send_hang_up(const struct relay *relay)
{
    signal_command(relay, SIGHUP);
    signal_command(relay, SIGCONT);
}

static void lose_host(struct relay *relay)
{
    close_fd(&relay->stream);
    buf_free(&relay->outgoing);
    if (relay->logged)
        return;
    close_fd(&relay->input);
    send_hang_up(relay);
}

static void send_outgoing(struct relay *relay)
{
    if (relay->stream < 0)
        buf_free(&relay->outgoing);
    else if (frames_send_some(relay->stream, &relay->outgoing) < 0)
        lose_host(relay);
}

static void tell_host(struct relay *relay, enum frame_type type, struct slice payload)
{
    if (relay->logged)
        buf_add(&relay->outgoing, payload.data, payload.len);
    else
        frame_add(&relay->outgoing, type, payload);
    send_outgoing(relay);
}

static ssize_t read_output(struct relay *relay, size_t which)
{
    if (!relay->logged)
        return frame_add_read(&relay->outgoing, which == 0 ? FRAME_STDOUT : FRAME_STDERR, relay->output[which]);
    ssize_t n = read(relay->output[which], buf_reserve(&relay->outgoing, FRAME_CHUNK), FRAME_CHUNK);
    buf_commit(&relay->outgoing, (size_t)MAX(n, 0));
    return n;
}

/* Returns the number of bytes moved. */
static size_t forward_output(struct relay *relay, size_t which)
{
    ssize_t n = relay->output[which] < 0 ? 0 : read_output(relay, which);
    if (n == 0 || (n < 0 && errno != EAGAIN))
        close_fd(&relay->output[which]);
    if (n <= 0)
        return 0;
    send_outgoing(relay);
    relay->forwarded += (size_t)n;
    return (size_t)n;
}

static void feed_input(struct relay *relay)
{
    ssize_t n = relay->input < 0 ? 0 : write(relay->input, relay->pending.data, relay->pending.len);
    if (n < 0 && errno == EAGAIN)
        return;
    /* Input that nobody reads any more is not acknowledged, so the host takes no more from its user. */
    buf_consume(&relay->pending, n > 0 ? (size_t)n : relay->pending.len);
    if (n <= 0)
        close_fd(&relay->input);
    if (n <= 0 || relay->pending.len > 0 || !relay->owes_done)
        return;
    relay->owes_done = false;
    tell_host(relay, FRAME_STDIN_DONE, slice_of(""));
}

static void take_input(struct relay *relay, const struct buf *payload)
{
    struct termios mode;
    if (payload->len > 0)
        buf_add(&relay->pending, payload->data, payload->len);
    else if (relay->terminal && tcgetattr(relay->input, &mode) == 0)
        buf_add_char(&relay->pending, (char)mode.c_cc[VEOF]);
    else
        close_fd(&relay->input);
    if (relay->pending.len > 0)
        feed_input(relay);
}

/* The command's next write then fails, as it would on the host. A terminal hangs up. */
static void close_output(struct relay *relay, uint32_t which)
{
    close_fd(&relay->output[which == FRAME_STDERR]);
    if (!relay->terminal || which == FRAME_STDERR)
        return;
    close_fd(&relay->input);
    send_hang_up(relay);
}

static void take_frame(struct relay *relay)
{
    AUTO_BUF struct buf payload = { 0 };
    int type = frame_receive(relay->stream, &payload);
    uint32_t number = frame_number(buf_slice(&payload));
    relay->owes_done |= type == FRAME_STDIN;
    if (type == FRAME_STDIN || type == FRAME_KEYS)
        take_input(relay, &payload);
    else if (type == FRAME_RESIZE)
        ioctl(relay->input, TIOCSWINSZ,
              &(struct winsize){ .ws_row = (uint16_t)(number >> 16), .ws_col = (uint16_t)number });
    else if (type == FRAME_SIGNAL && relay->ended)
        relay->is_hurried = true;
    else if (type == FRAME_SIGNAL)
        signal_command(relay, (int)number);
    else if (type == FRAME_CLOSE)
        close_output(relay, number);
    else
        lose_host(relay);
}

static void reap(struct relay *relay)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
        if (pid != relay->pid || relay->ended)
            continue;
        if (!WIFSTOPPED(status)) {
            relay->ended = true;
            relay->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        } else if (relay->is_job) {
            tell_host(relay, FRAME_STOPPED, slice_of(""));
        }
    }
}

static void take_signal(struct relay *relay)
{
    struct signalfd_siginfo info;
    if (read(relay->signals, &info, sizeof info) > 0 && info.ssi_signo == SIGTERM) {
        /* The sandbox is stopping, and interactive shells ignore the SIGTERM that says so. */
        if (relay->terminal)
            signal_command(relay, SIGHUP);
        signal_command(relay, SIGCONT);
    }
    reap(relay);
}

/* Waits for something to do, and does it. `patience_ms` may be -1. */
static void step(struct relay *relay, int64_t patience_ms)
{
    bool is_backed_up = relay->outgoing.len > 0;
    struct pollfd watch[] = {
        { .fd = relay->stream, .events = is_backed_up ? POLLIN | POLLOUT : POLLIN },
        { .fd = is_backed_up ? -1 : relay->output[0], .events = POLLIN },
        { .fd = is_backed_up ? -1 : relay->output[1], .events = POLLIN },
        { .fd = relay->pending.len > 0 ? relay->input : -1, .events = POLLOUT },
        { .fd = relay->signals, .events = POLLIN },
    };
    if (TEMP_FAILURE_RETRY(poll(watch, ARRAY_LEN(watch), (int)MIN(patience_ms, INT32_MAX))) < 0)
        _exit(1);
    if (watch[0].revents & POLLOUT)
        send_outgoing(relay);
    if ((watch[0].revents & ~POLLOUT) && relay->stream >= 0)
        take_frame(relay);
    for (size_t i = 0; i < ARRAY_LEN(relay->output); i++)
        if (watch[1 + i].revents)
            forward_output(relay, i);
    if (watch[3].revents & POLLOUT)
        feed_input(relay);
    else if (watch[3].revents)
        buf_consume(&relay->pending, relay->pending.len);
    if (watch[4].revents)
        take_signal(relay);
}

static void pass_deadline(struct relay *relay)
{
    if (relay->timed_out) {
        descendants_kill(getpid());
        relay->deadline_ms = 0;
        return;
    }
    relay->timed_out = true;
    relay->deadline_ms = monotonic_ms() + TIMEOUT_GRACE_MS;
    tell_host(relay, FRAME_TIMED_OUT, slice_of(""));
    descendants_signal(getpid(), SIGTERM);
    descendants_signal(getpid(), SIGCONT);
    if (relay->terminal)
        signal_command(relay, SIGHUP);
}

static bool has_children(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

/* After a timeout, all of the command's processes get the grace, and none outlasts it. */
static void serve_command(struct relay *relay)
{
    relay->deadline_ms = relay->timeout_ms > 0 ? monotonic_ms() + relay->timeout_ms : 0;
    while (!relay->ended || (relay->timed_out && relay->deadline_ms != 0 && has_children())) {
        if (deadline_has_passed(relay->deadline_ms))
            pass_deadline(relay);
        else
            step(relay, relay->deadline_ms != 0 ? MAX(relay->deadline_ms - monotonic_ms(), 0) : -1);
    }
    if (relay->timed_out)
        relay->status = TIMEOUT_STATUS;
}

static void wait_for_host(struct relay *relay)
{
    while (relay->outgoing.len > 0)
        step(relay, -1);
}

static bool has_output(const struct relay *relay)
{
    return relay->output[0] >= 0 || relay->output[1] >= 0;
}

static void drain_output(struct relay *relay)
{
    for (size_t i = 0; i < ARRAY_LEN(relay->output); i++)
        for (size_t moved = 1, total = 0; moved > 0 && total < DRAIN_LIMIT; total += moved) {
            wait_for_host(relay);
            moved = forward_output(relay, i);
        }
}

/* Follows the output until it closes or one of the limits is reached. Time in which the host takes none does not count. */
static void linger(struct relay *relay, int64_t total_ms, int64_t silence_ms)
{
    for (int64_t silent_ms = 0; has_output(relay) && !relay->is_hurried && total_ms > 0 && silent_ms < silence_ms;) {
        wait_for_host(relay);
        int64_t began = monotonic_ms();
        size_t forwarded = relay->forwarded;
        if (has_output(relay))
            step(relay, MIN(total_ms, silence_ms - silent_ms));
        int64_t spent = monotonic_ms() - began;
        total_ms -= spent;
        silent_ms = relay->forwarded > forwarded ? 0 : silent_ms + spent;
    }
}

/* What stays in a terminal's foreground gets SIGHUP, as it does when the leader of its session exits. */
static void leave_terminal(struct relay *relay)
{
    pid_t foreground = tcgetpgrp(relay->output[0]);
    if (foreground <= 1 || foreground == getpid())
        return;
    kill(-foreground, SIGHUP);
    kill(-foreground, SIGCONT);
}

static void finish_output(struct relay *relay)
{
    drain_output(relay);
    linger(relay, LINGER_MS, LINGER_MS);
    if (relay->is_job && has_output(relay) && descendants_include_filter(relay->user))
        linger(relay, FILTER_LINGER_MS, FILTER_SILENCE_MS);
    if (relay->is_job && has_output(relay))
        tell_host(relay, FRAME_CUT, slice_of(""));
    if (relay->terminal && has_output(relay))
        leave_terminal(relay);
}

static bool reports_memory_kills;

void relay_report_memory_kills(void)
{
    reports_memory_kills = true;
}

static unsigned long count_memory_kills(void)
{
    static const char key[] = "\noom_kill ";
    AUTO_BUF struct buf text = { 0 };
    if (!reports_memory_kills || read_file_at(AT_FDCWD, "/proc/vmstat", VMSTAT_LIMIT, &text) < 0)
        return 0;
    const char *line = strstr(buf_str(&text), key);
    return line ? strtoul(line + strlen(key), NULL, 10) : 0;
}

static void report_memory_kill(struct relay *relay)
{
    AUTO_FREE char *line =
        xasprintf("kitbox: the VM's memory ran out, and its kernel killed a process. --memory raises it%s",
                  relay->terminal ? "\r\n" : "\n");
    tell_host(relay, FRAME_STDERR, slice_of(line));
}

/* Output that comes while the host takes these would follow them, so none is read. */
static void report_end(struct relay *relay)
{
    if (relay->logged)
        buf_printf(&relay->outgoing, EXEC_LOG_TRAILER "%d]\n", relay->status);
    else
        frame_add_number(&relay->outgoing, FRAME_EXIT, (uint32_t)relay->status);
    write_all(relay->stream, relay->outgoing.data, relay->outgoing.len);
    buf_free(&relay->outgoing);
    if (!relay->logged)
        lose_host(relay);
}

void relay_run(struct relay *relay)
{
    unsigned long memory_kills = count_memory_kills();
    const int ours[] = { relay->input, relay->output[0], relay->output[1] };
    TABLE_EACH(fd, ours)
        if (*fd >= 0)
            fcntl(*fd, F_SETFL, O_NONBLOCK);
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGTERM);
    relay->signals = signalfd(-1, &wanted, SFD_CLOEXEC);
    if (relay->signals < 0)
        _exit(1);

    serve_command(relay);
    finish_output(relay);
    if (count_memory_kills() > memory_kills)
        report_memory_kill(relay);
    report_end(relay);
    /* A process left in the background would die of SIGPIPE if its output went nowhere. */
    while (has_output(relay))
        step(relay, -1);
    buf_free(&relay->pending);
}
