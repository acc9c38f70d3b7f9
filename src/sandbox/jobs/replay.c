#include "sandbox/jobs/replay.h"

#include <poll.h>

#include "base/fs.h"
#include "sandbox/command/output.h"
#include "sandbox/command/signals.h"
#include "sandbox/jobs/find.h"
#include "store/job_output.h"
#include "store/jobs.h"

enum {
    FOLLOW_INTERVAL_MS = 50,
    SCREEN_LIMIT = 64 << 20,
    STORED_LIMIT = JOB_OUTPUT_FILES * JOB_OUTPUT_FILE_BYTES,
};

static int read_more(struct job_output *reader, struct buf *frames, struct error *err)
{
    int r = job_output_read(reader, frames);
    return r < 0 ? error_code(err, r, "cannot read the output of job %u", reader->id) : r;
}

static size_t count_lines(struct slice frames)
{
    size_t count = 0;
    bool is_within_line = false;
    struct slice payload;
    for (int type; (type = frame_take(&frames, &payload)) > 0;)
        for (size_t i = 0; type != FRAME_NOTICE && i < payload.len; i++) {
            count += !is_within_line;
            is_within_line = payload.data[i] != '\n';
        }
    return count;
}

static void keep_last_lines(struct buf *frames, size_t wanted)
{
    size_t total = count_lines(buf_slice(frames)), unwanted = total - MIN(total, wanted);
    struct buf kept = { 0 };
    struct slice rest = buf_slice(frames), payload, line;
    for (int type; (type = frame_take(&rest, &payload)) > 0;) {
        while (type != FRAME_NOTICE && unwanted > 0 && memchr(payload.data, '\n', payload.len)) {
            slice_take_field(&payload, '\n', &line);
            unwanted--;
        }
        if (unwanted == 0)
            frame_add(&kept, (enum frame_type)type, payload);
    }
    buf_free(frames);
    *frames = kept;
}

/* A job that prints faster than we read must not keep us here. */
static int read_so_far(struct job_output *reader, const struct log_request *request, struct buf *frames,
                       struct error *err)
{
    int r = 1;
    while (r > 0 && frames->len <= STORED_LIMIT + FRAME_CHUNK)
        r = read_more(reader, frames, err);
    if (request->has_tail)
        keep_last_lines(frames, request->tail);
    if (!request->follows)
        job_output_tell_of_cut(reader, frames);
    return MIN(r, 0);
}

struct showing {
    struct command_output output;
    struct caught_signals signals;
};

static int showing_begin(struct showing *showing, const json_t *job, const struct streams *streams, struct error *err)
{
    static const int caught[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, 0 };
    showing->signals.fd = -1;
    int r = command_output_open(&showing->output, streams, err);
    command_output_replay(&showing->output);
    showing->output.defers_notices = json_get_bool(job, "terminal") && isatty(streams->output);
    return r < 0 ? r : signals_catch(&showing->signals, caught, err);
}

static void showing_end(struct showing *showing)
{
    command_output_close(&showing->output);
    signals_release(&showing->signals);
}

/* Returns 0 once we are to end. */
static int pause_showing(struct showing *showing, int patience_ms, struct error *err)
{
    struct command_output *output = &showing->output;
    struct pollfd watch[] = {
        { showing->signals.fd, POLLIN },
        { command_output_blocker(output), POLLOUT },
        { output->streams[COMMAND_OUTPUT].fd, 0 },
    };
    poll(watch, ARRAY_LEN(watch), patience_ms);
    int number = watch[0].revents ? signals_take(&showing->signals) : watch[2].revents ? SIGPIPE : 0;
    if (number != 0) {
        output->is_hurried = true;
        signals_owe(number, false);
        return 0;
    }
    ssize_t r = watch[1].revents ? command_output_continue(output, err) : 0;
    return r < 0 ? (int)r : 1;
}

/* The same. It empties `frames`. */
static int show_frames(struct showing *showing, struct buf *frames, struct error *err)
{
    int r = 1;
    struct slice rest = buf_slice(frames), payload;
    for (int type; r > 0 && (type = frame_take(&rest, &payload)) > 0;) {
        r = command_output_add(&showing->output, (enum frame_type)type, payload, err) ?: 1;
        if (r > 0)
            r = pause_showing(showing, 0, err);
        while (r > 0 && showing->output.waiting.len > 0)
            r = pause_showing(showing, -1, err);
    }
    buf_consume(frames, frames->len);
    return r;
}

static int follow(struct showing *showing, struct job_output *reader, struct error *err)
{
    AUTO_BUF struct buf frames = { 0 };
    for (int r = 1;;) {
        /* Asked first, so that what it printed just before its end is read. */
        bool is_running = job_is_running(reader->dir, reader->id);
        int found = read_more(reader, &frames, err);
        if (found < 0)
            return found;
        if (found == 0 && !is_running) {
            job_output_tell_of_cut(reader, &frames);
            return MIN(show_frames(showing, &frames, err), 0);
        }
        r = show_frames(showing, &frames, err);
        if (r > 0)
            r = pause_showing(showing, found > 0 ? 0 : FOLLOW_INTERVAL_MS, err);
        if (r <= 0)
            return r;
    }
}

int replay_output(const struct sandbox *sandbox, const json_t *job, const struct log_request *request,
                  const struct streams *streams, struct error *err)
{
    AUTO_CLOSE int dir = jobs_folder(sandbox);
    AUTO_JOB_OUTPUT struct job_output reader = job_output_of(dir, job_id(job));
    AUTO_BUF struct buf frames = { 0 };
    int r = read_so_far(&reader, request, &frames, err);
    if (r < 0)
        return r;
    CLEANUP(showing_end) struct showing showing;
    r = showing_begin(&showing, job, streams, err);
    if (r == 0)
        r = show_frames(&showing, &frames, err);
    return r > 0 && request->follows ? follow(&showing, &reader, err) : MIN(r, 0);
}

void replay_closing_lines(int dir, const json_t *job)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_JOB_OUTPUT struct job_output reader = job_output_of(dir, job_id(job));
    AUTO_BUF struct buf frames = { 0 };
    read_so_far(&reader, &(struct log_request){ 0 }, &frames, &err);
    AUTO_STRV struct strv lines = { 0 };
    struct slice rest = buf_slice(&frames), payload;
    for (int type; (type = frame_take(&rest, &payload)) > 0;)
        if (type == FRAME_NOTICE)
            strv_add_owned(&lines, slice_dup(payload));
        else if (payload.len > 0)
            strv_free(&lines);
    STRV_EACH(line, &lines)
        notice("%s", line);
}

static int show_screen(struct slice screen, const json_t *job, const struct streams *streams, struct error *err)
{
    AUTO_BUF struct buf frames = { 0 };
    for (struct slice piece; screen.len > 0 && slice_take(&screen, MIN(screen.len, FRAME_CHUNK), &piece);)
        frame_add(&frames, FRAME_STDOUT, piece);
    CLEANUP(showing_end) struct showing showing;
    int r = showing_begin(&showing, job, streams, err);
    return r < 0 ? r : MIN(show_frames(&showing, &frames, err), 0);
}

int replay_end(const struct sandbox *sandbox, const json_t *job, const struct streams *streams, struct error *err)
{
    AUTO_CLOSE int dir = jobs_folder(sandbox);
    AUTO_FREE char *name = job_screen_name(job_id(job));
    AUTO_BUF struct buf screen = { 0 };
    if (read_file_at(dir, name, SCREEN_LIMIT, &screen) < 0 || screen.len == 0)
        return replay_output(sandbox, job, &(struct log_request){ 0 }, streams, err);
    int r = show_screen(buf_slice(&screen), job, streams, err);
    replay_closing_lines(dir, job);
    return r;
}

int replay_as_text(const struct sandbox *sandbox, const json_t *job, const struct log_request *request, struct buf *ret,
                   struct error *err)
{
    AUTO_CLOSE int dir = jobs_folder(sandbox);
    AUTO_JOB_OUTPUT struct job_output reader = job_output_of(dir, job_id(job));
    AUTO_BUF struct buf frames = { 0 };
    int r = read_so_far(&reader, request, &frames, err);
    struct slice rest = buf_slice(&frames), payload;
    for (int type; (type = frame_take(&rest, &payload)) > 0;)
        if (type == FRAME_NOTICE)
            notice("%.*s", SLICE_ARGS(payload));
        else
            buf_add(ret, payload.data, payload.len);
    return r;
}
