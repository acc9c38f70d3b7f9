#include <signal.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/message.h"
#include "base/programs.h"
#include "base/secrecy.h"
#include "job/viewers.h"
#include "store/jobs.h"

static int channel = HELPER_CHANNEL_FD;

void job_send_number(struct job *job, enum frame_type type, uint32_t number)
{
    frame_add_number(&job->outgoing, type, number);
}

/* A terminal's input only pauses at its end. */
void job_end_input(struct job *job)
{
    job->input.owes_end |= job->takes_input;
    job->takes_input &= job->has_terminal;
}

static void take_output(struct job *job, enum frame_type type, struct slice payload)
{
    viewers_show(job, type, payload);
    job_output_write(&job->output, type, payload);
    if (job->has_terminal && type != FRAME_NOTICE)
        screen_link_add(&job->screen, payload);
}

void job_tell(struct job *job, const char *text)
{
    take_output(job, FRAME_NOTICE, (struct slice){ text, MIN(strlen(text), FRAME_CHUNK) });
}

static void take_frame(struct job *job, int type, struct slice payload)
{
    if (type == FRAME_STDOUT || type == FRAME_STDERR) {
        take_output(job, (enum frame_type)type, payload);
    } else if (type == FRAME_STDIN_DONE) {
        job->input.awaits_done = false;
    } else if (type == FRAME_STOPPED) {
        job->is_stopped = true;
        viewers_tell_of_stop(job);
    } else if (type == FRAME_TIMED_OUT) {
        job->timed_out = true;
    } else if (type == FRAME_CUT) {
        job_tell(job, JOB_CUT_NOTICE);
    } else {
        job->status = type == FRAME_EXIT ? (int)MIN(frame_number(payload), 255) : JOB_STATUS_LOST;
    }
}

static void receive_from_init(struct job *job)
{
    if (frames_receive_some(job->stream, &job->incoming) < 0) {
        job_tell(job, "the sandbox stopped, or its init lost the command, before that had ended");
        job->status = JOB_STATUS_KILLED;
        return;
    }
    struct slice rest = buf_slice(&job->incoming), payload = { 0 };
    for (int type; job->status < 0 && (type = frame_take(&rest, &payload)) != 0;)
        take_frame(job, type, payload);
    buf_consume(&job->incoming, job->incoming.len - rest.len);
}

static void send_to_init(struct job *job)
{
    struct buf *answers = &job->screen.answers;
    if (job->input.unsent.len < FRAME_CHUNK)
        buf_add(&job->input.unsent, buf_str(answers), answers->len);
    buf_consume(answers, answers->len);
    /* Init acknowledges input. One that does so without reading must not fill our memory. */
    if (job->outgoing.len == 0)
        input_flow_send(&job->input, &job->outgoing);
    if (frames_send_some(job->stream, &job->outgoing) < 0)
        buf_free(&job->outgoing);
}

/* Returns the message if it is not a viewer's arrival. */
static json_t *hear_supervisor(struct job *job)
{
    AUTO_JSON json_t *message = NULL;
    AUTO_FDS struct message_fds fds = { 0 };
    if (message_receive(channel, &message, &fds) < 0)
        close_fd(&channel);
    if (!streq(json_get_str(message, "op"), "attach"))
        return take_ptr(&message);
    if (fds.count == 1)
        viewers_add(job, take_fd(&fds.fd[0]), (uint32_t)json_get_int(message, "size"), NULL);
    return NULL;
}

/* A full-screen program draws everything again when its size changes. */
static void ask_for_redraw(struct job *job)
{
    job->screen.was_replaced = false;
    notice("the screen of job %u was lost", job->id);
    job_send_number(job, FRAME_RESIZE, job->screen.size + 1);
    job_send_number(job, FRAME_RESIZE, job->screen.size);
}

/* Waits for something to do, and does it. */
static void step(struct job *job)
{
    if (deadline_has_passed(job->screen.feed_at_ms))
        screen_link_feed(&job->screen);
    int64_t next_ms = viewers_tend(job);
    if (job->screen.feed_at_ms != 0 && (next_ms == 0 || job->screen.feed_at_ms < next_ms))
        next_ms = job->screen.feed_at_ms;
    if (job->screen.was_replaced && job->outgoing.len == 0)
        ask_for_redraw(job);
    if (job->stream >= 0)
        send_to_init(job);
    if (job->is_over && viewers_count() == 0)
        return;

    short wanted = (short)((viewers_hold_back() ? 0 : POLLIN) | (job->outgoing.len > 0 ? POLLOUT : 0));
    struct pollfd watch[2 + MAX_VIEWERS] = { { wanted ? job->stream : -1, wanted }, { channel, POLLIN } };
    size_t count = viewers_count();
    viewers_watch(watch + 2);
    if (poll(watch, 2 + count, next_ms == 0 ? -1 : (int)MAX(next_ms - monotonic_ms(), 0)) < 0)
        return;
    if (watch[0].revents & ~POLLOUT)
        receive_from_init(job);
    viewers_serve(job, watch + 2, count);
    if (watch[1].revents)
        json_decref(hear_supervisor(job));
}

static void store_screen(struct job *job)
{
    AUTO_BUF struct buf transcript = { 0 };
    screen_link_ask(&job->screen, SCREEN_TRANSCRIBE, 0, 0, &transcript);
    AUTO_FREE char *name = job_screen_name(job->id);
    replace_file_at(job->dir, name, buf_slice(&transcript), 0600, false);
}

/* Takes ownership of `request`. Viewers that the supervisor has passed on before its reply are served too. */
static json_t *ask_supervisor(struct job *job, json_t *request)
{
    AUTO_JSON json_t *owned = request;
    message_send(channel, owned, NULL);
    json_t *reply = NULL;
    while (!reply && channel >= 0)
        reply = hear_supervisor(job);
    return reply;
}

static void finish(struct job *job, const json_t *start)
{
    close_fd(&job->stream);
    bool closes = !viewers_leave_closing_to_starter();
    AUTO_JSON json_t *reply =
        ask_supervisor(job, json_pack("{s:s, s:i, s:b, s:b}", "op", "ended", "status", job->status, "timedOut",
                                      job->timed_out, "settles", closes));
    if (job->has_terminal)
        store_screen(job);
    const json_t *closing = json_object_get(json_object_get(start, "hold"), "closing");
    if (reply && closing && closes)
        closing_report(job, json_get_text(start, "sandbox"), closing, json_get_bool(reply, "stopping"));
    /* This write says what a full disk has lost, if there is room by now. */
    job_output_write(&job->output, FRAME_STDOUT, slice_of(""));
    json_decref(ask_supervisor(job, json_pack("{s:s}", "op", "done")));
    job->is_over = true;
}

int main(void)
{
    env_use(environ);
    programs_inherit();
    secrecy_begin();
    signal(SIGPIPE, SIG_IGN);
    /* Whatever stops the sandbox ends the job, whose last words are still to be stored. */
    signal(SIGTERM, SIG_IGN);
    fcntl(channel, F_SETFD, FD_CLOEXEC);
    AUTO_JSON json_t *start = NULL;
    AUTO_FDS struct message_fds fds = { 0 };
    if (message_receive(channel, &start, &fds) < 0 || fds.count < 2) {
        notice(JOB_HOLDER " is started by kitbox, not by hand");
        return 1;
    }
    messages_go_to_log();

    const json_t *hold = json_object_get(start, "hold"), *starter = json_object_get(hold, "starter");
    uint32_t size = (uint32_t)json_get_int(hold, "size");
    static struct job job;
    job = (struct job){
        .id = job_id(start),
        .stream = take_fd(&fds.fd[0]),
        .dir = take_fd(&fds.fd[1]),
        .has_terminal = json_get_bool(hold, "terminal"),
        .takes_input = json_get_bool(hold, "terminal") || json_get_bool(hold, "input"),
        .input.may_send_keys = json_get_bool(hold, "terminal"),
        .screen = { .socket = -1, .is_answering = true },
        .status = -1,
    };
    job.output = job_output_of(job.dir, job.id);
    if (job.has_terminal)
        screen_link_open(&job.screen, size);
    if (starter && fds.count > 2)
        viewers_add(&job, take_fd(&fds.fd[2]), size, starter);

    while (job.status < 0)
        step(&job);
    /* What is left of them is the lock on the agent's session. */
    message_fds_close(&fds);
    finish(&job, start);
    while (viewers_count() > 0)
        step(&job);
    screen_link_close(&job.screen);
    fsync(job.output.file);
    job_sync(job.dir, job.id);
    return 0;
}
