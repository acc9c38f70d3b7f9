#include "sandbox/command/output.h"

#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/env.h"
#include "base/ui.h"

#define FILTER_VARIABLE "KITBOX_TERMINAL_FILTER"

enum {
    SMALL_WRITE_BYTES = 64,
    WRITE_PATIENCE_NS = 50 * 1000 * 1000,
    HURRIED_PATIENCE_MS = 500,
};

int command_output_open(struct command_output *output, const struct streams *streams, struct error *err)
{
    *output = (struct command_output){ { { streams->output }, { streams->errors } }, .terminal = -1 };
    const char *setting = env_text(ENV_KITBOX_TERMINAL_FILTER);
    if (*setting && !streq(setting, "on") && !streq(setting, "off"))
        return error_set(err, -EINVAL, FILTER_VARIABLE " must be on or off, not '%s'", setting);

    TABLE_EACH(stream, output->streams) {
        struct stat st;
        stream->is_pipe = fstat(stream->fd, &st) == 0 && (S_ISFIFO(st.st_mode) || S_ISSOCK(st.st_mode));
        stream->is_terminal = !stream->is_pipe && isatty(stream->fd);
        stream->is_filtered = stream->is_terminal && !streq(setting, "off");
        if (stream->is_terminal)
            output->terminal = stream->fd;
    }
    /* What goes into a pipe may well come out on the terminal, as with `| tee log`. */
    TABLE_EACH(stream, output->streams)
        stream->reaches_terminal = output->terminal >= 0 && (stream->is_pipe || stream->is_terminal);
    return 0;
}

void command_output_replay(struct command_output *output)
{
    TABLE_EACH(stream, output->streams)
        stream->filter.drops_questions = true;
}

static void on_timer(UNUSED int number)
{
}

static void set_timer(struct command_output *output, long ns)
{
    if (!output->has_timer) {
        sigset_t wanted;
        sigemptyset(&wanted);
        sigaddset(&wanted, SIGRTMIN);
        sigaction(SIGRTMIN, &(struct sigaction){ .sa_handler = on_timer }, NULL);
        sigprocmask(SIG_UNBLOCK, &wanted, NULL);
        struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN };
        output->has_timer = timer_create(CLOCK_MONOTONIC, &event, &output->timer) == 0;
    }
    /* It repeats, in case it first comes before the write has begun. */
    if (output->has_timer)
        timer_settime(output->timer, 0, &(struct itimerspec){ { .tv_nsec = ns }, { .tv_nsec = ns } }, NULL);
}

/* Returns how many bytes are dealt with, which may be none. */
static ssize_t write_briefly(struct command_output *output, struct output_stream *stream, struct slice bytes)
{
    if (stream->is_gone || bytes.len == 0)
        return (ssize_t)bytes.len;
    /* Setting a timer can take longer than the write of a key's echo. */
    bool may_block = bytes.len > SMALL_WRITE_BYTES || poll(&(struct pollfd){ stream->fd, POLLOUT }, 1, 0) <= 0;
    if (may_block)
        set_timer(output, WRITE_PATIENCE_NS);
    ssize_t n = write(stream->fd, bytes.data, bytes.len);
    int code = n < 0 ? negative_errno() : 0;
    if (may_block)
        set_timer(output, 0);
    stream->is_gone = code == -EPIPE || code == -ECONNRESET || (code == -EIO && stream->is_terminal);
    if (stream->is_gone)
        return (ssize_t)bytes.len;
    if (code == -EAGAIN || code == -EINTR)
        return 0;
    return code < 0 ? code : n;
}

static struct output_stream *stream_of(struct command_output *output, int type)
{
    return &output->streams[type == FRAME_STDOUT ? COMMAND_OUTPUT : COMMAND_ERRORS];
}

/* The line may be a warning, which the command must not be able to hide. */
static void say(struct command_output *output, struct slice text)
{
    AUTO_FREE char *line = slice_dup(text);
    if (output->defers_notices) {
        if (!strv_contains(&output->notices, line))
            strv_add(&output->notices, line);
        return;
    }
    command_output_pause(output);
    ui_make_legible();
    notice("%s", line);
    command_output_resume(output);
}

ssize_t command_output_continue(struct command_output *output, struct error *err)
{
    ssize_t total = 0;
    struct slice payload;
    for (struct slice rest = buf_slice(&output->waiting); rest.len > 0; rest = buf_slice(&output->waiting)) {
        int type = frame_take(&rest, &payload);
        struct slice unwritten = { payload.data + output->written, payload.len - output->written };
        ssize_t n = (ssize_t)unwritten.len;
        if (type == FRAME_NOTICE)
            say(output, payload);
        else
            n = write_briefly(output, stream_of(output, type), unwritten);
        if (n < 0)
            return error_code(err, (int)n, "cannot write the command's output");
        total += n;
        output->written += (size_t)n;
        if (output->written < payload.len)
            break;
        output->written = 0;
        buf_consume(&output->waiting, output->waiting.len - rest.len);
    }
    return total;
}

static void put_in_line(struct command_output *output, enum frame_type type, struct slice bytes)
{
    for (struct slice piece; bytes.len > 0 && slice_take(&bytes, MIN(bytes.len, FRAME_CHUNK), &piece);)
        frame_add(&output->waiting, type, piece);
}

int command_output_add(struct command_output *output, enum frame_type type, struct slice bytes, struct error *err)
{
    if (type == FRAME_NOTICE) {
        if (output->waiting.len == 0)
            say(output, bytes);
        else
            put_in_line(output, type, bytes);
        return 0;
    }
    struct output_stream *stream = stream_of(output, type);
    AUTO_BUF struct buf kept = { 0 };
    if (stream->is_filtered) {
        terminal_filter_feed(&stream->filter, bytes, &kept);
        bytes = buf_slice(&kept);
    } else if (stream->is_terminal) {
        terminal_filter_feed(&output->unfiltered, bytes, &kept);
    }
    ssize_t n = output->waiting.len == 0 ? write_briefly(output, stream, bytes) : 0;
    if (n < 0)
        return error_code(err, (int)n, "cannot write the command's output");
    if (stream->reaches_terminal)
        terminal_follow(&output->state, bytes);
    put_in_line(output, type, (struct slice){ bytes.data + n, bytes.len - (size_t)n });
    return 0;
}

bool command_output_is_between(const struct command_output *output)
{
    TABLE_EACH(stream, output->streams)
        if (!terminal_filter_is_between(&stream->filter))
            return false;
    return output->waiting.len == 0 && output->unfiltered.state == TERMINAL_GROUND;
}

void command_output_interject(struct command_output *output, struct slice sequences)
{
    put_in_line(output, FRAME_STDOUT, sequences);
}

int command_output_blocker(const struct command_output *output)
{
    if (output->waiting.len == 0)
        return -1;
    return output->streams[output->waiting.data[0] == FRAME_STDOUT ? COMMAND_OUTPUT : COMMAND_ERRORS].fd;
}

/* For the few bytes of our own. */
static void write_own(struct command_output *output, int fd, struct slice bytes)
{
    struct output_stream *stream = stream_of(output, fd == output->streams[0].fd ? FRAME_STDOUT : FRAME_STDERR);
    while (bytes.len > 0 &&
           poll(&(struct pollfd){ fd, POLLOUT }, 1, output->is_hurried ? HURRIED_PATIENCE_MS : -1) != 0) {
        ssize_t n = write_briefly(output, stream, bytes);
        struct slice written;
        if (n < 0 || (n == 0 && output->is_hurried))
            return;
        slice_take(&bytes, (size_t)n, &written);
    }
}

void command_output_pause(struct command_output *output)
{
    AUTO_BUF struct buf undo = { 0 };
    terminal_undo(&output->state, &undo);
    write_own(output, output->terminal, buf_slice(&undo));
    output->is_paused = true;
}

void command_output_resume(struct command_output *output)
{
    AUTO_BUF struct buf redo = { 0 };
    if (output->is_paused)
        terminal_redo(&output->state, &redo);
    write_own(output, output->terminal, buf_slice(&redo));
    output->is_paused = false;
}

void command_output_close(struct command_output *output)
{
    bool dropped_clipboard = false;
    TABLE_EACH(stream, output->streams) {
        struct terminal_filter *filter = &stream->filter;
        AUTO_BUF struct buf rest = { 0 };
        terminal_filter_finish(filter, &rest);
        write_own(output, stream->fd, buf_slice(&rest));
        dropped_clipboard |= filter->dropped_clipboard && !filter->drops_questions;
        terminal_filter_free(filter);
    }
    terminal_filter_free(&output->unfiltered);
    command_output_pause(output);
    if (output->notices.len > 0)
        ui_make_legible();
    STRV_EACH(text, &output->notices)
        notice("%s", text);
    if (dropped_clipboard)
        notice("the command tried to use your clipboard through the terminal, and was refused; "
               "run it with " FILTER_VARIABLE "=off to allow that");
    if (output->has_timer)
        timer_delete(output->timer);
    strv_free(&output->notices);
    buf_free(&output->waiting);
}
