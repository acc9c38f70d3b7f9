#include "supervisor/jobs.h"

#include <signal.h>
#include <sys/socket.h>

#include "base/list.h"
#include "base/process.h"
#include "base/text.h"
#include "store/jobs.h"
#include "supervisor/handover_walk.h"
#include "wire/job.h"
#include "workspace/watch.h"

enum {
    MAX_HELD_JOBS = 256,
    CHANNEL_PATIENCE_S = 2,
    CLOSING_PATIENCE_MS = 1500,
    /* Init enforces a timeout, but root in the sandbox can stop the process that does. */
    TIMEOUT_BACKSTOP_MS = TIMEOUT_GRACE_MS + 2000,
};

struct job {
    struct supervisor *supervisor;
    json_t *record; /* as "jobs" lists it */
    bool is_stored;
    int status; /* -1 until it has ended */
    bool timed_out;
    LIST_TYPE(int) waiters;
    uv_timer_t backstop;

    /* For one that is held. The channel stays open after its end, until the holder exits. */
    int channel;
    pid_t holder;
    uv_poll_t watch;
    int command; /* for workspace/watch.h */
    uint64_t user_changes;
    struct handover_walk_waiter walk; /* has a `done` while the holder waits for that */
    unsigned open_handles;
};

static LIST_TYPE(struct job *) running;
static struct job_journal journal;
static bool has_journal, is_closing;

static void on_handle_closed(uv_handle_t *handle)
{
    struct job *job = handle->data;
    if (--job->open_handles > 0)
        return;
    close_fd(&job->channel);
    json_decref(job->record);
    free(job->waiters.items);
    free(job);
}

static void store_status(struct job *job, int status, bool timed_out)
{
    if (job->status >= 0)
        return;
    uv_timer_stop(&job->backstop);
    job->timed_out |= timed_out;
    job->status = job->timed_out ? TIMEOUT_STATUS : status;
    watch_command_ends(&job->command);
    AUTO_ERROR struct error err = { 0 };
    if (job->is_stored && job_journal_end(&journal, job->record, job->status, job->timed_out, &err) < 0)
        error_print(&err);
}

static bool take_off_list(const struct job *job)
{
    LIST_EACH(other, &running)
        if (*other == job) {
            LIST_REMOVE(&running, other_index);
            return true;
        }
    return false;
}

void jobs_end(struct job *job, int status, bool timed_out)
{
    if (!take_off_list(job))
        return;
    handover_walk_cancel(&job->walk);
    store_status(job, status, timed_out);
    if (job->is_stored)
        job_journal_release(&journal, job_id(job->record));
    AUTO_JSON json_t *reply = json_pack("{s:i, s:b}", "exitCode", job->status, "timedOut", job->timed_out);
    LIST_EACH(waiter, &job->waiters)
        message_send(*waiter, reply, NULL);
    uv_close((uv_handle_t *)&job->backstop, on_handle_closed);
    if (job->channel < 0 || is_closing)
        return;
    if (!job->supervisor->sandbox.settings.ephemeral)
        watch_check_aside(&job->supervisor->sandbox);
    supervisor_end_use(job->supervisor);
}

static bool answer_end(struct job *job)
{
    handover_walk_cancel(&job->walk);
    job->walk.done = NULL;
    AUTO_JSON json_t *reply = json_pack("{s:b}", "stopping", is_closing);
    return message_send(job->channel, reply, NULL) == 0;
}

static void on_handed_over(struct handover_walk_waiter *waiter, UNUSED int result, UNUSED const struct error *err)
{
    answer_end(waiter->data);
}

/* False once the holder has gone. */
static bool hear_holder(struct job *job)
{
    AUTO_JSON json_t *message = NULL;
    if (message_receive(job->channel, &message, NULL) < 0)
        return false;
    if (streq(json_get_str(message, "op"), "done")) {
        jobs_end(job, JOB_STATUS_LOST, false);
        return message_send_result(job->channel, 0, NULL) == 0;
    }
    store_status(job, (int)json_get_int(message, "status"), json_get_bool(message, "timedOut"));
    if (is_closing || !json_get_bool(message, "settles") || job->user_changes == handover_walk_user_changes())
        return answer_end(job);
    job->walk = (struct handover_walk_waiter){ .done = on_handed_over, .data = job };
    handover_walk_await(&job->walk);
    return true;
}

static void on_holder(uv_poll_t *watch, int status, UNUSED int events)
{
    struct job *job = watch->data;
    if (status == 0 && hear_holder(job))
        return;
    kill(job->holder, SIGKILL);
    spawn_wait(job->holder);
    jobs_end(job, JOB_STATUS_LOST, false);
    uv_close((uv_handle_t *)watch, on_handle_closed);
}

/* `fds` are the stream and what follows it. */
static int start_holder(struct job *job, const json_t *hold, const struct message_fds *fds, struct error *err)
{
    size_t held = 0;
    LIST_EACH(other, &running)
        held += (*other)->channel >= 0;
    if (held >= MAX_HELD_JOBS)
        return error_set(err, -EBUSY,
                         "the sandbox is at its limit of %d detached jobs and runs; end one with 'kitbox kill'",
                         MAX_HELD_JOBS);
    if (fds->count == 0 || fds->count == MESSAGE_MAX_FDS)
        return error_set(err, -EMFILE, "the supervisor has too many open files to hold the job");
    AUTO_CLOSE int channel = spawn_helper(JOB_HOLDER, STDERR_FILENO, true, &job->holder, err);
    if (channel < 0)
        return channel;
    struct message_fds passed = { { fds->fd[0], journal.dir }, 2 };
    for (size_t i = 1; i < fds->count; i++)
        passed.fd[passed.count++] = fds->fd[i];
    AUTO_JSON json_t *start = json_pack("{s:I, s:s, s:O}", "id", (json_int_t)job_id(job->record), "sandbox",
                                        job->supervisor->sandbox.id, "hold", hold);
    int r = message_send(channel, start, &passed);
    if (r == 0)
        r = uv_poll_init(job->supervisor->loop, &job->watch, channel);
    if (r < 0) {
        kill(job->holder, SIGKILL);
        spawn_wait(job->holder);
        return error_code(err, r, "cannot start " JOB_HOLDER);
    }
    struct timeval patience = { .tv_sec = CHANNEL_PATIENCE_S };
    fcntl(channel, F_SETFL, 0);
    setsockopt(channel, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(channel, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    job->channel = take_fd(&channel);
    job->watch.data = job;
    job->open_handles++;
    uv_poll_start(&job->watch, UV_READABLE, on_holder);
    job->command = watch_command_begins(&job->supervisor->sandbox);
    supervisor_begin_use(job->supervisor);
    return 0;
}

static void on_backstop(uv_timer_t *timer)
{
    struct job *job = timer->data;
    struct isolate *isolate = job->supervisor->isolate;
    AUTO_ERROR struct error err = { 0 };
    AUTO_CLOSE int stream = isolate->backend->connect(isolate, &err);
    AUTO_JSON json_t *request =
        json_pack("{s:s, s:I, s:I, s:i}", "op", "signal", "pid", json_get_int(job->record, "pid"), "server",
                  json_get_int(job->record, "server"), "signal", SIGKILL);
    if (stream >= 0)
        message_send(stream, request, NULL);
}

static int store(struct job *job, struct error *err)
{
    AUTO_JSON json_t *ids = json_object();
    LIST_EACH(other, &running) {
        AUTO_FREE char *key = xasprintf("%u", job_id((*other)->record));
        json_object_set_new(ids, key, json_true());
    }
    int r = job_journal_begin(&journal, job->supervisor->dir, job->record, ids, err);
    job->is_stored = r == 0;
    return r;
}

static struct job *add_job(struct supervisor *supervisor, const json_t *request)
{
    if (!has_journal)
        journal = job_journal_open(supervisor->dir);
    has_journal = true;
    AUTO_FREE char *now = text_utc(time(NULL));
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){ .supervisor = supervisor, .status = -1, .channel = -1, .command = -1, .open_handles = 1 };
    job->record = json_pack("{s:I, s:s, s:s, s:s, s:b, s:b, s:I, s:I}", "id", (json_int_t)++journal.last_id, "kind",
                            streq(json_get_str(request, "kind"), "run") ? "run" : "exec", "command",
                            json_get_text(request, "command"), "started", now, "terminal",
                            json_get_bool(request, "terminal"), "held", json_object_get(request, "hold") != NULL, "pid",
                            json_get_int(request, "pid"), "server", json_get_int(request, "server"));
    uv_timer_init(supervisor->loop, &job->backstop);
    job->backstop.data = job;
    json_int_t timeout_ms = json_get_int(request, "timeoutMs");
    if (timeout_ms > 0)
        uv_timer_start(&job->backstop, on_backstop, (uint64_t)timeout_ms + TIMEOUT_BACKSTOP_MS, 0);
    LIST_ADD(&running, job);
    return job;
}

int jobs_begin(struct supervisor *supervisor, const json_t *request, struct message_fds *fds, uint64_t user_changes,
               json_t *result, struct job **ret_tied, struct error *err)
{
    struct job *job = add_job(supervisor, request);
    json_object_set(result, "id", json_object_get(job->record, "id"));
    job->user_changes = user_changes;
    const json_t *hold = json_object_get(request, "hold");
    json_object_set(job->record, "closing", json_object_get(hold, "closing"));
    int r = hold || streq(json_get_str(request, "kind"), "run") ? store(job, err) : 0;
    if (!hold) {
        *ret_tied = job;
        return r;
    }
    if (r == 0)
        r = start_holder(job, hold, fds, err);
    if (r < 0)
        jobs_end(job, JOB_STATUS_HUNG_UP, false);
    return r;
}

json_t *jobs_list(void)
{
    json_t *list = json_array();
    LIST_EACH(job, &running)
        json_array_append(list, (*job)->record);
    return list;
}

static int find(const json_t *request, struct job **ret, struct error *err)
{
    LIST_EACH(job, &running)
        if (job_id((*job)->record) == job_id(request)) {
            *ret = *job;
            return 0;
        }
    return error_set(err, -ENOENT, "job %u has ended", job_id(request));
}

int jobs_attach(const json_t *request, struct message_fds *fds, struct error *err)
{
    struct job *job = NULL;
    int r = find(request, &job, err);
    if (r < 0)
        return r;
    r = message_send(job->channel, request, fds);
    return r < 0 ? error_code(err, r, "cannot reach job %u", job_id(request)) : 0;
}

int jobs_await(const json_t *request, int connection, struct error *err)
{
    struct job *job = NULL;
    int r = find(request, &job, err);
    if (r < 0)
        return r;
    LIST_ADD(&job->waiters, connection);
    return 0;
}

void jobs_cancel_waits(int connection)
{
    LIST_EACH(job, &running)
        for (size_t i = (*job)->waiters.len; i-- > 0;)
            if ((*job)->waiters.items[i] == connection)
                LIST_REMOVE(&(*job)->waiters, i);
}

void jobs_close(void)
{
    is_closing = true;
    int64_t deadline_ms = monotonic_ms() + CLOSING_PATIENCE_MS;
    while (running.len > 0) {
        struct job *job = running.items[0];
        if (job->walk.done)
            answer_end(job);
        bool is_heard = job->channel >= 0 && wait_until_readable(job->channel, deadline_ms) >= 0 && hear_holder(job);
        if (is_heard)
            continue;
        /* It must not write to a folder that `rm` is about to remove. */
        if (job->channel >= 0)
            kill(job->holder, SIGKILL);
        jobs_end(job, JOB_STATUS_KILLED, false);
    }
}
