#include <poll.h>

#include "base/clock.h"
#include "sandbox/command/relay_state.h"
#include "wire/job.h"

enum {
    /* `fg` sends no signal to a job that is running. */
    FOREGROUND_CHECK_MS = 100,
    /* For a stalled reader, once the user has ended the command. */
    LAST_PATIENCE_MS = 200,
    PARTING_PATIENCE_MS = 1000,
};

enum {
    WATCH_SIGNALS,
    WATCH_STREAM,
    WATCH_INPUT,
    WATCH_BLOCKER,
    WATCH_NEWS,
    WATCH_READERS, /* two */
    WATCH_COUNT = WATCH_READERS + 2,
};

static int take_frame(struct relay *relay, int type, struct slice payload, struct error *err)
{
    switch (type) {
    case FRAME_STDOUT:
    case FRAME_STDERR:
        return command_output_add(relay->output, (enum frame_type)type, payload, err);
    case FRAME_NOTICE:
        /* Only a holder speaks for kitbox. */
        return relay->mode->keys ? command_output_add(relay->output, FRAME_NOTICE, payload, err) : 0;
    case FRAME_REPORTED:
        relay->end->is_reported = relay->mode->keys != NULL;
        return 0;
    case FRAME_CUT:
        return command_output_add(relay->output, FRAME_NOTICE, slice_of(JOB_CUT_NOTICE), err);
    case FRAME_STDIN_DONE:
        relay->input.awaits_done = false;
        return 0;
    case FRAME_STOPPED:
        /* Each is answered, and an init that reads no answer must not fill our memory. */
        if (relay->outgoing.len <= FRAME_MAX_PAYLOAD)
            relay_follow_stop(relay);
        return 0;
    case FRAME_TIMED_OUT:
        relay->end->timed_out = true;
        return 0;
    case FRAME_EXIT:
        relay->status = (int)MIN(frame_number(payload), 255);
        relay->output->is_hurried |= relay_was_cut_short(relay);
        return 0;
    default:
        return error_set(err, -EPIPE, "the sandbox's init has sent something that is no part of a command");
    }
}

static int receive(struct relay *relay, struct error *err)
{
    if (frames_receive_some(relay->stream, &relay->incoming) < 0)
        return error_set(err, -EPIPE, "the sandbox stopped, or its init lost the command, before that had ended");
    struct slice rest = buf_slice(&relay->incoming), payload = { 0 };
    int r = 0;
    for (int type; r == 0 && relay->status == STILL_RUNNING && (type = frame_take(&rest, &payload)) != 0;)
        r = take_frame(relay, type, payload, err);
    buf_consume(&relay->incoming, relay->incoming.len - rest.len);
    return r;
}

/*
 * The command's next write then fails. But a terminal that has gone sends no SIGPIPE, so a command that writes to it through
 * a pipe is not told, and neither is a job that outlives it.
 */
static void tell_of_lost_readers(struct relay *relay)
{
    for (size_t i = 0; i < ARRAY_LEN(relay->told_gone); i++) {
        const struct output_stream *stream = &relay->output->streams[i];
        if (!stream->is_gone || relay->told_gone[i])
            continue;
        relay->told_gone[i] = true;
        if (stream->is_terminal)
            relay_hang_up(relay);
        if (relay->mode->is_visitor && !stream->is_terminal && i == COMMAND_OUTPUT)
            relay_leave(relay, 128 + SIGPIPE);
        else if (!relay->mode->is_visitor &&
                 (!stream->is_terminal || (relay->mode->terminal && !relay->mode->outlives_terminal)))
            frame_add_number(&relay->outgoing, FRAME_CLOSE, i == COMMAND_OUTPUT ? FRAME_STDOUT : FRAME_STDERR);
    }
}

static int shorter_wait(int wait_ms, int64_t deadline_ms)
{
    if (deadline_ms == 0)
        return wait_ms;
    int left_ms = (int)MIN(MAX(deadline_ms - monotonic_ms(), 0), INT32_MAX);
    return wait_ms < 0 ? left_ms : MIN(wait_ms, left_ms);
}

static int wait_for_events(const struct relay *relay, struct pollfd *watch)
{
    const struct command_output *output = relay->output;
    bool is_running = relay->status == STILL_RUNNING;
    short wanted =
        (short)((output->waiting.len <= relay->allowance ? POLLIN : 0) | (relay->outgoing.len > 0 ? POLLOUT : 0));
    watch[WATCH_SIGNALS] = (struct pollfd){ relay->signals.fd, POLLIN };
    watch[WATCH_STREAM] = (struct pollfd){ is_running && wanted ? relay->stream : -1, wanted };
    watch[WATCH_INPUT] = (struct pollfd){ relay_input_source(relay), POLLIN };
    watch[WATCH_BLOCKER] = (struct pollfd){ command_output_blocker(output), POLLOUT };
    watch[WATCH_NEWS] =
        (struct pollfd){ command_output_is_between(output) ? notifier_fd(relay->notifier) : -1, POLLIN };
    for (size_t i = 0; i < ARRAY_LEN(output->streams); i++) {
        const struct output_stream *stream = &output->streams[i];
        watch[WATCH_READERS + i] =
            (struct pollfd){ !stream->is_gone && (stream->is_pipe || stream->is_terminal) ? stream->fd : -1 };
    }
    int wait_ms = !is_running && output->is_hurried ? LAST_PATIENCE_MS
                  : relay->is_in_background         ? FOREGROUND_CHECK_MS
                                                    : -1;
    wait_ms = shorter_wait(shorter_wait(wait_ms, relay->release_keys_ms), relay->deadline_ms);
    return poll(watch, WATCH_COUNT, shorter_wait(wait_ms, is_running ? relay->give_up_ms : 0));
}

/* Input from a pipe or a file is passed on to its end even without a terminal, or the job would get only a part. */
static void send_and_tend(struct relay *relay)
{
    if (deadline_has_passed(relay->deadline_ms)) {
        relay->deadline_ms = 0;
        relay_look_past_stall(relay);
    }
    if (deadline_has_passed(relay->give_up_ms) && relay->status == STILL_RUNNING)
        relay->status = 128 + SIGHUP;
    if (relay->is_in_background && keyboard_claim(&relay->keyboard))
        relay_take_signal(relay, SIGCONT);
    tell_of_lost_readers(relay);
    relay_input_send(relay);
    if (frames_send_some(relay->stream, &relay->outgoing) < 0)
        buf_free(&relay->outgoing);
    bool owes_input = relay->keyboard.fd < 0 && (!relay->input_ended || relay->input.owes_end);
    if (relay->has_hung_up && relay->mode->outlives_terminal && !owes_input && relay->status == STILL_RUNNING)
        relay_leave(relay, 128 + SIGHUP);
}

static void pass_on_news(struct relay *relay)
{
    AUTO_BUF struct buf sequences = { 0 };
    notifier_take(relay->notifier, &sequences);
    command_output_interject(relay->output, buf_slice(&sequences));
}

/* Returns 1 while there is more to do. */
static int step(struct relay *relay, struct error *err)
{
    send_and_tend(relay);
    struct command_output *output = relay->output;
    bool has_ended = relay->status != STILL_RUNNING;
    if (has_ended && (output->waiting.len == 0 || relay->end->how != COMMAND_EXITED))
        return 0;
    struct pollfd watch[WATCH_COUNT];
    int ready = wait_for_events(relay, watch);
    if (ready < 0)
        return errno == EINTR ? 1 : error_errno(err, "cannot wait for the command");
    if (ready == 0 && has_ended && output->is_hurried)
        return 0;

    if (watch[WATCH_NEWS].revents)
        pass_on_news(relay);
    for (int number; watch[WATCH_SIGNALS].revents && (number = signals_take(&relay->signals)) != 0;)
        relay_take_signal(relay, number);
    for (size_t i = 0; i < ARRAY_LEN(output->streams); i++)
        output->streams[i].is_gone |= watch[WATCH_READERS + i].revents != 0;
    int r = watch[WATCH_INPUT].revents && relay_input_source(relay) >= 0 ? relay_input_read(relay, err) : 0;
    if (r == 0 && watch[WATCH_BLOCKER].revents)
        r = (int)MIN(command_output_continue(output, err), 0);
    if (r == 0 && (watch[WATCH_STREAM].revents & ~POLLOUT) && relay->status == STILL_RUNNING)
        r = receive(relay, err);
    return r < 0 ? r : 1;
}

static void send_last_frames(struct relay *relay)
{
    while (relay->outgoing.len > 0 && poll(&(struct pollfd){ relay->stream, POLLOUT }, 1, PARTING_PATIENCE_MS) > 0)
        if (frames_send_some(relay->stream, &relay->outgoing) < 0)
            return;
}

int relay_follow(int stream, const struct relay_mode *mode, const struct streams *streams,
                 struct command_output *output, struct command_end *ret, struct error *err)
{
    *ret = (struct command_end){ COMMAND_EXITED };
    struct relay relay = {
        mode, streams, output, ret, stream, .status = STILL_RUNNING, .deadline_ms = mode->deadline_ms, .keyboard.fd = -1
    };
    output->defers_notices = mode->terminal;
    int r = relay_signals_begin(&relay, err);
    if (r == 0) {
        relay_input_begin(&relay);
        if ((mode->terminal || mode->keys) && output->streams[COMMAND_OUTPUT].is_terminal)
            relay.notifier = notifier_open(mode->sandbox);
        /* The size may have changed before we watched for that. */
        relay_take_signal(&relay, SIGWINCH);
        while ((r = step(&relay, err)) > 0) {
        }
    }
    notifier_close(&relay.notifier);
    send_last_frames(&relay);
    keyboard_release(&relay.keyboard);
    command_output_close(output);
    relay_signals_end(&relay);
    buf_free(&relay.incoming);
    buf_free(&relay.outgoing);
    buf_free(&relay.input.unsent);
    return r < 0 ? r : relay.status;
}
