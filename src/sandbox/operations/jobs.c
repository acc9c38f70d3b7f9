/* Listing a sandbox's jobs, and coming back to one. */
#include <signal.h>
#include <sys/socket.h>

#include "base/process.h"
#include "control/control.h"
#include "sandbox/command/keyboard.h"
#include "sandbox/command/start.h"
#include "sandbox/jobs/find.h"
#include "sandbox/jobs/replay.h"
#include "sandbox/report/warnings.h"
#include "store/hook_logs.h"
#include "store/jobs.h"
#include "wire/job.h"

enum {
    /* A command whose reader is stalled tells of its end only later. */
    KILL_PATIENCE_S = 3,
};

static json_t *describe(const struct sandbox *sandbox, const json_t *job)
{
    bool has_ended = job_has_ended(job);
    return json_pack("{s:o, s:s, s:s, s:s, s:s, s:O?, s:s, s:s*, s:O*, s:b}", "id", json_sprintf("%u", job_id(job)),
                     "sandbox", sandbox->name, "kind", json_get_text(job, "kind"), "command",
                     json_get_text(job, "command"), "status", has_ended ? "exited" : "running", "exitCode",
                     json_object_get(job, "exitCode"), "started", json_get_text(job, "started"), "finished",
                     json_get_str(job, "finished"), "timedOut", json_object_get(job, "timedOut"), "attachable",
                     json_get_bool(job, "held"));
}

static int add_jobs_of(const struct sandbox *sandbox, json_t *list, struct error *err)
{
    AUTO_JSON json_t *jobs = NULL;
    int r = jobs_all(sandbox, &jobs, err);
    JSON_EACH(job, jobs)
        json_array_append_new(list, describe(sandbox, job));
    return r;
}

int kitbox_list_jobs(const struct sandbox *sandbox, json_t **ret, struct error *err)
{
    AUTO_JSON json_t *list = json_array();
    AUTO_STRV struct strv names = { 0 };
    int r = sandbox ? add_jobs_of(sandbox, list, err) : sandbox_list_names(&names, err);
    if (r < 0)
        return r;
    STRV_EACH(name, &names) {
        AUTO_ERROR struct error problem = { 0 };
        AUTO_SANDBOX struct sandbox listed = { 0 };
        r = sandbox_load_even_damaged(name, &listed, &problem);
        if (r == 0)
            r = add_jobs_of(&listed, list, &problem);
        if (r < 0 && r != -ENOENT)
            error_print(&problem);
    }
    *ret = take_ptr(&list);
    return 0;
}

static json_t *request_for(const char *op, const json_t *job)
{
    return json_pack("{s:s, s:I}", "op", op, "id", (json_int_t)job_id(job));
}

static bool means_job_has_ended(int result)
{
    return result == -ENOENT || result == -ESRCH || result == -EPIPE;
}

/* For a job that ran when it was looked up, and that its supervisor no longer knows. */
static int read_end(const struct sandbox *sandbox, json_t *job, struct error *err)
{
    error_clear(err);
    AUTO_JSON json_t *jobs = NULL;
    int r = jobs_stored(sandbox, &jobs, err);
    JSON_EACH(stored, jobs)
        if (job_id(stored) == job_id(job))
            json_object_update(job, stored);
    if (r == 0 && !job_has_ended(job))
        return error_set(err, -ENOENT, "job %u has just ended, and its status was not kept", job_id(job));
    return r;
}

/* `patience_s` may be 0 for no limit. */
static int await_end(const struct sandbox *sandbox, json_t *job, int patience_s, struct error *err)
{
    AUTO_CLOSE int control = control_connect(sandbox, err);
    setsockopt(control, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ patience_s }, sizeof(struct timeval));
    AUTO_JSON json_t *reply = NULL;
    int r = control < 0 ? control : control_ask(control, request_for("wait", job), NULL, &reply, err);
    if (r == 0)
        json_object_update(job, reply);
    return means_job_has_ended(r) ? read_end(sandbox, job, err) : r;
}

static int tell_of_end(const struct sandbox *sandbox, const json_t *job)
{
    command_tell_of_end(sandbox, &(struct command_result){ .end.timed_out = json_get_bool(job, "timedOut") });
    if (!json_object_get(job, "finished") && json_get_int(job, "exitCode") == JOB_STATUS_LOST &&
        !json_object_get(job, "timedOut"))
        notice("job %u has no status, since its sandbox or this machine crashed while it ran", job_id(job));
    return (int)json_get_int(job, "exitCode");
}

int kitbox_wait(const struct sandbox *sandbox, const char *id, struct error *err)
{
    AUTO_JSON json_t *job = NULL;
    int r = jobs_find(sandbox, id, &job, err);
    if (r < 0)
        return r;
    warnings_follow(sandbox->id);
    r = job_has_ended(job) ? 0 : await_end(sandbox, job, 0, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int dir = jobs_folder(sandbox);
    if (dir >= 0)
        replay_closing_lines(dir, job);
    return tell_of_end(sandbox, job);
}

int kitbox_kill(const struct sandbox *sandbox, const char *id, int number, const struct results *signalled,
                struct error *err)
{
    AUTO_JSON json_t *job = NULL;
    int r = jobs_find(sandbox, id, &job, err);
    if (r < 0)
        return r;
    if (job_has_ended(job))
        return error_set(err, -ESRCH, "job %u of sandbox '%s' has already ended; 'kitbox ps %s' lists its jobs",
                         job_id(job), sandbox->name, sandbox->name);
    if (!json_object_get(job, "pid"))
        return error_set(err, -EAGAIN, "cannot reach job %u; try again, or end it with 'kitbox stop %s'", job_id(job),
                         sandbox->name);
    AUTO_CLOSE int control = control_connect(sandbox, err);
    if (control < 0)
        return control;
    r = command_signal(control, (pid_t)json_get_int(job, "pid"), (pid_t)json_get_int(job, "server"), number, err);
    if (r < 0)
        return error_wrap(err, r, "job %u", job_id(job));
    AUTO_ERROR struct error ignored = { 0 };
    if (number == SIGKILL)
        await_end(sandbox, job, KILL_PATIENCE_S, &ignored);
    AUTO_FREE char *name = xasprintf("%u", job_id(job));
    signalled->add(signalled->context, name);
    return 0;
}

static int refuse_unheld(const struct sandbox *sandbox, const json_t *job, struct error *err)
{
    return error_set(
        err, -EINVAL,
        "the output of job %u goes only to the command that started it; 'kitbox ps %s' lists the other jobs. "
        "A run on a terminal keeps its output, and so does -d",
        job_id(job), sandbox->name);
}

/* Returns the viewer's socket. */
static int join(int control, const json_t *job, const struct streams *streams, struct error *err)
{
    AUTO_CLOSE int ours = -1;
    AUTO_FDS struct message_fds theirs = { { -1 }, 1 };
    int r = make_socket_pair(&ours, &theirs.fd[0], err);
    if (r < 0)
        return r;
    json_t *request = request_for("attach", job);
    json_object_set_new(request, "size", json_integer(terminal_size(streams)));
    r = control_call(control, request, &theirs, err);
    return r < 0 ? r : take_fd(&ours);
}

static int view(int control, int socket, const struct sandbox *sandbox, const json_t *job, struct detach_keys *keys,
                const struct streams *streams, struct error *err)
{
    struct command_output output;
    int r = command_output_open(&output, streams, err);
    if (r < 0)
        return r;
    bool terminal = json_get_bool(job, "terminal");
    /* Such a job cannot read an answer, which would be left for the user's shell. */
    if (!terminal)
        command_output_replay(&output);
    struct relay_mode mode = { terminal,           .input = terminal, .outlives_terminal = true,
                               .is_visitor = true, .keys = keys,      .sandbox = sandbox };
    struct command_result result = { .job = job_id(job) };
    int status = relay_follow(socket, &mode, streams, &output, &result.end, err);
    command_tell_of_end(sandbox, &result);
    if (result.end.how == COMMAND_EXITED)
        command_settle(control, status, false);
    return status;
}

static int show_end(const struct sandbox *sandbox, const json_t *job, const struct streams *streams, struct error *err)
{
    int r = replay_end(sandbox, job, streams, err);
    if (r < 0)
        return r;
    notice("job %u has ended, with status %d", job_id(job), (int)json_get_int(job, "exitCode"));
    AUTO_JSON json_t *summary = jobs_summary(sandbox);
    if (streq(json_get_str(summary, "state"), "working"))
        notice("another job is at work: 'kitbox attach %s %s'", sandbox->name, json_get_text(summary, "id"));
    return tell_of_end(sandbox, job);
}

int kitbox_attach(const struct sandbox *sandbox, const char *id, const char *detach_keys, const struct streams *streams,
                  struct error *err)
{
    CLEANUP(detach_keys_free) struct detach_keys keys = { 0 };
    int r = detach_keys_parse(detach_keys ?: USUAL_DETACH_KEYS, &keys, err);
    AUTO_JSON json_t *job = NULL;
    if (r == 0)
        r = jobs_find(sandbox, id, &job, err);
    if (r < 0)
        return r;
    if (!json_get_bool(job, "held"))
        return refuse_unheld(sandbox, job, err);
    warnings_follow(sandbox->id);
    if (job_has_ended(job))
        return show_end(sandbox, job, streams, err);
    if (json_get_bool(job, "terminal") && (!isatty(streams->input) || !isatty(streams->output)))
        return error_set(err, -ENOTTY,
                         "job %u has a terminal, so attach needs one too; 'kitbox logs -f %s %u' does not", job_id(job),
                         sandbox->name, job_id(job));

    warnings_show_new();
    AUTO_CLOSE int control = control_connect(sandbox, err);
    AUTO_CLOSE int socket = control < 0 ? control : join(control, job, streams, err);
    if (socket >= 0)
        return view(control, socket, sandbox, job, &keys, streams, err);
    r = means_job_has_ended(socket) ? read_end(sandbox, job, err) : socket;
    return r < 0 ? r : show_end(sandbox, job, streams, err);
}

int kitbox_find_logged_job(const struct sandbox *sandbox, const char *id, json_t **ret, struct error *err)
{
    AUTO_JSON json_t *jobs = NULL, *job = NULL;
    int r = id ? jobs_find(sandbox, id, &job, err) : jobs_stored(sandbox, &jobs, err);
    if (r < 0)
        return r;
    if (!id)
        job = json_incref(jobs_latest(jobs));
    if (job && !json_get_bool(job, "held")) {
        r = refuse_unheld(sandbox, job, err);
        if (id)
            return r;
        error_print(err);
        return 0;
    }
    *ret = take_ptr(&job);
    return 0;
}

int kitbox_show_job_output(const struct sandbox *sandbox, const json_t *job, const struct log_request *request,
                           const struct streams *streams, struct error *err)
{
    return replay_output(sandbox, job, request, streams, err);
}

int kitbox_read_job_output(const struct sandbox *sandbox, const json_t *job, const struct log_request *request,
                           json_t **ret, struct error *err)
{
    AUTO_BUF struct buf output = { 0 };
    int r = replay_as_text(sandbox, job, request, &output, err);
    if (r < 0)
        return r;
    AUTO_FREE char *text = hook_output_printable(buf_slice(&output));
    *ret = json_pack("{s:o, s:s}", "id", json_sprintf("%u", job_id(job)), "output", text);
    return 0;
}
