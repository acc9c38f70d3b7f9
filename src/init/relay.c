#include "init/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "wire/init.h"

enum {
    VMSTAT_LIMIT = 64 << 10,
    /* How long output is awaited from processes that the command left behind. */
    LINGER_MS = 100,
    /* More than a pipe or terminal can hold, so all that the command itself wrote. */
    DRAIN_LIMIT = 2 << 20,
};

static void hang_up(struct relay *relay)
{
    close_fd(&relay->stream);
    if (relay->detached)
        return;
    close_fd(&relay->input);
    if (!relay->ended)
        kill(-relay->pid, SIGHUP);
}

/* Returns the number of bytes moved. */
static size_t forward_output(struct relay *relay, size_t which)
{
    char chunk[FRAME_CHUNK];
    ssize_t n = relay->output[which] < 0 ? 0 : read(relay->output[which], chunk, sizeof chunk);
    if (n == 0 || (n < 0 && errno != EAGAIN))
        close_fd(&relay->output[which]);
    if (n <= 0)
        return 0;
    if (relay->logged && relay->stream >= 0 && write_all(relay->stream, chunk, (size_t)n) < 0)
        hang_up(relay);
    if (relay->stream >= 0 && !relay->detached &&
        frame_send(relay->stream, which == 0 ? FRAME_STDOUT : FRAME_STDERR, (struct slice){ chunk, (size_t)n }) < 0)
        hang_up(relay);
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
    else if (relay->pending.len == 0)
        frame_send(relay->stream, FRAME_STDIN_DONE, slice_of(""));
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

static void take_frame(struct relay *relay)
{
    AUTO_BUF struct buf payload = { 0 };
    int type = frame_receive(relay->stream, &payload);
    uint32_t number = frame_number(&payload);
    if (type == FRAME_STDIN)
        take_input(relay, &payload);
    else if (type == FRAME_RESIZE)
        ioctl(relay->input, TIOCSWINSZ,
              &(struct winsize){ .ws_row = (uint16_t)(number >> 16), .ws_col = (uint16_t)number });
    else if (type == FRAME_SIGNAL)
        kill(-relay->pid, (int)number);
    else
        hang_up(relay);
}

static void take_signal(struct relay *relay, int signals)
{
    struct signalfd_siginfo info;
    /* The sandbox is stopping, and interactive shells ignore the SIGTERM that says so. */
    if (read(signals, &info, sizeof info) > 0 && info.ssi_signo == SIGTERM && relay->terminal)
        kill(-relay->pid, SIGHUP);
    int status;
    if (waitpid(relay->pid, &status, WNOHANG) > 0) {
        relay->ended = true;
        relay->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
}

static void serve_command(struct relay *relay)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGTERM);
    AUTO_CLOSE int signals = signalfd(-1, &wanted, SFD_CLOEXEC);

    while (!relay->ended) {
        struct pollfd watch[] = {
            { .fd = relay->output[0], .events = POLLIN },
            { .fd = relay->output[1], .events = POLLIN },
            { .fd = relay->pending.len > 0 ? relay->input : -1, .events = POLLOUT },
            { .fd = relay->stream, .events = POLLIN },
            { .fd = signals, .events = POLLIN },
        };
        if (signals < 0 || TEMP_FAILURE_RETRY(poll(watch, ARRAY_LEN(watch), -1)) < 0)
            _exit(1);
        for (size_t i = 0; i < ARRAY_LEN(relay->output); i++)
            if (watch[i].revents)
                forward_output(relay, i);
        if (watch[2].revents & POLLOUT)
            feed_input(relay);
        else if (watch[2].revents)
            buf_consume(&relay->pending, relay->pending.len);
        if (watch[3].revents && relay->stream >= 0)
            take_frame(relay);
        if (watch[4].revents)
            take_signal(relay, signals);
    }
}

/* Until both outputs have closed, or `deadline` if it is not negative. */
static void follow_output(struct relay *relay, int64_t deadline)
{
    while (relay->output[0] >= 0 || relay->output[1] >= 0) {
        int64_t left = deadline < 0 ? -1 : deadline - monotonic_ms();
        struct pollfd watch[] = { { .fd = relay->output[0], .events = POLLIN },
                                  { .fd = relay->output[1], .events = POLLIN } };
        if ((deadline >= 0 && left <= 0) || poll(watch, ARRAY_LEN(watch), (int)left) <= 0)
            return;
        forward_output(relay, 0);
        forward_output(relay, 1);
    }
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

static void report_memory_kill(const struct relay *relay)
{
    AUTO_FREE char *line =
        xasprintf("kitbox: the VM's memory ran out, and its kernel killed a process. --memory raises it%s",
                  relay->terminal ? "\r\n" : "\n");
    if (relay->logged)
        write_all(relay->stream, line, strlen(line));
    else if (!relay->detached)
        frame_send(relay->stream, FRAME_STDERR, slice_of(line));
}

void relay_run(struct relay *relay)
{
    unsigned long memory_kills = count_memory_kills();
    const int ours[] = { relay->input, relay->output[0], relay->output[1] };
    TABLE_EACH(fd, ours)
        if (*fd >= 0)
            fcntl(*fd, F_SETFL, O_NONBLOCK);
    serve_command(relay);

    for (size_t i = 0; i < ARRAY_LEN(relay->output); i++)
        for (size_t moved = 1, total = 0; moved > 0 && total < DRAIN_LIMIT; total += moved)
            moved = forward_output(relay, i);
    follow_output(relay, monotonic_ms() + LINGER_MS);
    if (count_memory_kills() > memory_kills)
        report_memory_kill(relay);
    if (relay->logged) {
        dprintf(relay->stream, EXEC_LOG_TRAILER "%d]\n", relay->status);
    } else {
        frame_send_number(relay->stream, FRAME_EXIT, (uint32_t)relay->status);
        hang_up(relay);
    }

    /* A process left in the background would die of SIGPIPE if its output went nowhere. */
    follow_output(relay, -1);
    buf_free(&relay->pending);
}
