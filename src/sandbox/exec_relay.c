#include "sandbox/exec_relay.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "compose/plan.h"
#include "control/control.h"
#include "sandbox/command_output.h"
#include "sandbox/preferences.h"
#include "wire/init.h"

enum {
    STILL_RUNNING = 256
};

struct relay {
    const struct streams *streams;
    int stream;
    int signals;
    bool wants_input; /* the command has taken all that we sent */
    bool input_ended;
    bool raw;
    struct termios cooked;
    sigset_t usual_signals;
    struct command_output output;
};

static struct winsize terminal_size(const struct streams *streams)
{
    const int fds[] = { streams->input, streams->output, streams->errors };
    struct winsize size;
    TABLE_EACH(fd, fds)
        if (ioctl(*fd, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0)
            return size;
    return (struct winsize){ .ws_row = 24, .ws_col = 80 };
}

/* Only a command that the user started gets their terminal and preferences. A hook gets nothing of the host's. */
static json_t *describe(const struct launch *launch, const struct exec_mode *mode, const struct streams *streams)
{
    json_t *request = exec_request(launch, mode);
    exec_add_umask(launch, request);
    if (mode->terminal) {
        struct winsize size = terminal_size(streams);
        json_object_set_new(request, "tty",
                            json_pack("{s:i, s:i, s:o*}", "rows", size.ws_row, "columns", size.ws_col, "modes",
                                      preferences_describe_modes(streams->input)));
    }
    bool is_host_workload = json_get_bool(plan_workload(launch->sandbox->plan), "host");
    json_object_set_new(request, "preferences",
                        preferences_describe(json_object_get(request, "env"), mode->terminal, is_host_workload));
    return request;
}

static int take_frame(struct relay *relay, struct buf *payload, struct error *err)
{
    int type = frame_receive(relay->stream, payload);
    if (type == FRAME_EXIT)
        return (int)MIN(frame_number(payload), 255);
    if (type == FRAME_STDIN_DONE) {
        relay->wants_input = true;
        return STILL_RUNNING;
    }
    if (type != FRAME_STDOUT && type != FRAME_STDERR)
        return error_set(err, -EPIPE, "the sandbox stopped, or its init lost the command, before that had ended");

    /* When our reader has gone, the SIGPIPE that we get is passed on like any other signal. */
    int r = command_output_write(&relay->output, type == FRAME_STDOUT ? COMMAND_OUTPUT : COMMAND_ERRORS,
                                 buf_slice(payload));
    return r < 0 && r != -EPIPE ? error_code(err, r, "cannot write the command's output") : STILL_RUNNING;
}

static void forward_input(struct relay *relay)
{
    char chunk[FRAME_CHUNK];
    ssize_t n = read(relay->streams->input, chunk, sizeof chunk);
    if (n < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    relay->wants_input = false;
    relay->input_ended = n <= 0;
    frame_send(relay->stream, FRAME_STDIN, (struct slice){ chunk, (size_t)MAX(n, 0) });
}

static void forward_signal(const struct relay *relay)
{
    struct signalfd_siginfo info;
    if (read(relay->signals, &info, sizeof info) <= 0)
        return;
    struct winsize size = terminal_size(relay->streams);
    if (info.ssi_signo == SIGWINCH)
        frame_send_number(relay->stream, FRAME_RESIZE, (uint32_t)size.ws_row << 16 | size.ws_col);
    else
        frame_send_number(relay->stream, FRAME_SIGNAL, info.ssi_signo);
}

static int follow(struct relay *relay, struct error *err)
{
    AUTO_BUF struct buf payload = { 0 };
    int status = STILL_RUNNING;
    while (status == STILL_RUNNING) {
        struct pollfd watch[] = {
            { .fd = relay->signals, .events = POLLIN },
            { .fd = relay->wants_input && !relay->input_ended ? relay->streams->input : -1, .events = POLLIN },
            { .fd = relay->stream, .events = POLLIN },
        };
        if (TEMP_FAILURE_RETRY(poll(watch, ARRAY_LEN(watch), -1)) < 0)
            return error_errno(err, "cannot wait for the command");
        if (watch[0].revents)
            forward_signal(relay);
        if (watch[1].revents)
            forward_input(relay);
        if (watch[2].revents)
            status = take_frame(relay, &payload, err);
    }
    return status;
}

static int catch_signals(struct relay *relay, struct error *err)
{
    static const int forwarded[] = { SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH };
    sigset_t set;
    sigemptyset(&set);
    TABLE_EACH(number, forwarded) {
        /* Under nohup, for one, a signal that we were told to ignore is not the command's either. */
        struct sigaction action;
        if (sigaction(*number, NULL, &action) == 0 && (action.sa_handler != SIG_IGN || *number == SIGPIPE))
            sigaddset(&set, *number);
    }
    sigprocmask(SIG_BLOCK, &set, &relay->usual_signals);
    relay->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return relay->signals < 0 ? error_errno(err, "cannot watch for signals") : 0;
}

static void make_raw(struct relay *relay)
{
    if (tcgetattr(relay->streams->input, &relay->cooked) < 0)
        return;
    struct termios raw = relay->cooked;
    cfmakeraw(&raw);
    relay->raw = tcsetattr(relay->streams->input, TCSADRAIN, &raw) == 0;
}

static void relay_close(struct relay *relay)
{
    if (relay->raw)
        tcsetattr(relay->streams->input, TCSADRAIN, &relay->cooked);
    command_output_close(&relay->output);
    if (relay->signals >= 0) {
        /* Signals that came too late for the command must not cut our own clean-up short. */
        for (struct signalfd_siginfo info; read(relay->signals, &info, sizeof info) > 0;) {
        }
        sigprocmask(SIG_SETMASK, &relay->usual_signals, NULL);
    }
    close_fd(&relay->signals);
    close_fd(&relay->stream);
}

static int run_command(int control, const struct launch *launch, const struct exec_mode *mode,
                       const struct streams *streams, struct error *err)
{
    CLEANUP(relay_close)
    struct relay relay = { .streams = streams, .stream = -1, .signals = -1, .wants_input = mode->input };
    int r = command_output_open(&relay.output, streams, err);
    if (r < 0)
        return r;
    relay.stream = control_open_stream(control, err);
    if (relay.stream < 0)
        return relay.stream;
    AUTO_JSON json_t *request = describe(launch, mode, streams);
    struct exec_start start = { 0 };
    r = exec_send(relay.stream, request, &launch->argv, &start, err);
    if (r < 0)
        return r;
    if (start.status != 0) {
        error_print(err);
        return start.status;
    }
    if (mode->detached) {
        AUTO_FDS struct message_fds held = { { take_fd(&relay.stream) }, 1 };
        return control_call(control, CONTROL_OP("hold"), &held, err);
    }

    r = catch_signals(&relay, err);
    if (r == 0 && mode->terminal && mode->input)
        make_raw(&relay);
    /* The size may have changed before we watched for that. */
    if (r == 0 && mode->terminal)
        raise(SIGWINCH);
    return r < 0 ? r : follow(&relay, err);
}

int exec_relay(int control, const struct launch *launch, const struct exec_mode *mode, const struct streams *streams,
               struct error *err)
{
    int status = run_command(control, launch, mode, streams, err);
    if (mode->detached || (status < 0 && status != -EPIPE))
        return status;
    /* If the sandbox is ending, this waits until it has, and its supervisor has posted why. */
    AUTO_ERROR struct error unsettled = { 0 };
    int r = control_call(control, CONTROL_OP("settle"), NULL, &unsettled);
    if (r < 0 && r != -EPIPE)
        error_print(&unsettled);
    return status;
}
