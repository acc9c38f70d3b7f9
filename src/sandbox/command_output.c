#include "sandbox/command_output.h"

#include <poll.h>
#include <sys/stat.h>

#include "base/env.h"

#define FILTER_VARIABLE "KITBOX_TERMINAL_FILTER"

int command_output_open(struct command_output *output, const struct streams *streams, struct error *err)
{
    *output = (struct command_output){ { { streams->output }, { streams->errors } }, .terminal = -1 };
    const char *setting = env_text(ENV_KITBOX_TERMINAL_FILTER);
    if (*setting && !streq(setting, "on") && !streq(setting, "off"))
        return error_set(err, -EINVAL, FILTER_VARIABLE " must be on or off, not '%s'", setting);

    if (isatty(streams->errors))
        output->terminal = streams->errors;
    else if (isatty(streams->output))
        output->terminal = streams->output;
    else
        return 0;
    TABLE_EACH(stream, output->streams) {
        /* What goes into a pipe may well come out on the terminal, as with `| tee log`. */
        struct stat st;
        bool is_pipe = fstat(stream->fd, &st) == 0 && (S_ISFIFO(st.st_mode) || S_ISSOCK(st.st_mode));
        stream->reaches_terminal = is_pipe || isatty(stream->fd);
        stream->is_filtered = isatty(stream->fd) && !streq(setting, "off");
    }
    return 0;
}

/* Our output may be a descriptor that someone else has made non-blocking. */
static int write_waiting(int fd, struct slice bytes)
{
    while (bytes.len > 0) {
        ssize_t n = write(fd, bytes.data, bytes.len);
        struct slice written;
        if (n >= 0)
            slice_take(&bytes, (size_t)n, &written);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
        else if (errno != EINTR)
            return negative_errno();
    }
    return 0;
}

int command_output_write(struct command_output *output, enum command_stream which, struct slice bytes)
{
    struct output_stream *stream = &output->streams[which];
    AUTO_BUF struct buf kept = { 0 };
    if (stream->is_filtered) {
        terminal_filter_feed(&stream->filter, bytes, &kept);
        bytes = buf_slice(&kept);
    }
    if (stream->reaches_terminal)
        terminal_follow(&output->state, bytes);
    return write_waiting(stream->fd, bytes);
}

void command_output_close(struct command_output *output)
{
    bool dropped_clipboard = false;
    TABLE_EACH(stream, output->streams) {
        struct terminal_filter *filter = &stream->filter;
        AUTO_BUF struct buf rest = { 0 };
        terminal_filter_finish(filter, &rest);
        write_waiting(stream->fd, buf_slice(&rest));
        dropped_clipboard |= filter->dropped_clipboard;
        terminal_filter_free(filter);
    }
    AUTO_BUF struct buf undo = { 0 };
    terminal_undo(&output->state, &undo);
    write_waiting(output->terminal, buf_slice(&undo));
    if (dropped_clipboard)
        notice("the command tried to use your clipboard through the terminal, and was refused; "
               "run it with " FILTER_VARIABLE "=off to allow that");
}
