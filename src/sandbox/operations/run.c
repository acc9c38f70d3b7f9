/* Running a workload, in a sandbox that is made for it or reused. */
#include "caps/sessions/locks.h"
#include "control/control.h"
#include "sandbox/attach.h"
#include "sandbox/checkpoint/automatic.h"
#include "sandbox/command/start.h"
#include "sandbox/create/draft.h"
#include "sandbox/jobs/find.h"
#include "sandbox/kitbox.h"
#include "sandbox/manage.h"
#include "sandbox/report/run_end.h"
#include "sandbox/report/warnings.h"
#include "sandbox/request/options.h"
#include "sandbox/request/reuse.h"
#include "store/jobs.h"
#include "store/network_log.h"
#include "workspace/watch.h"

enum {
    MAX_ATTEMPTS = 4, /* each lost to another run that took the name first */
};

/* Reads the request into `draft`, and into `existing` the sandbox that it names, if there is one. */
static int identify(const struct sandbox_request *request, struct sandbox *draft, struct sandbox *existing,
                    struct error *err)
{
    int r = kitbox_find(request->name ?: request->workload, existing, err);
    if (r < 0 && r != -ENOENT)
        return r;

    /* A new sandbox works in the current folder unless the request says otherwise. */
    struct sandbox_request completed = *request;
    char *here[] = { (char *)".", NULL };
    if (!existing->id && request->workspaces.len == 0 && !request->no_workspace)
        completed.workspaces = (struct strv){ .items = here, .len = 1 };
    r = draft_from_request(&completed, draft, err);
    if (r < 0 || existing->id)
        return r;
    r = kitbox_find(draft->name, existing, err);
    return r == -ENOENT ? 0 : r;
}

/* Returns a connection to the supervisor. */
static int reuse(const struct sandbox_request *request, const struct settings *given, struct sandbox *existing,
                 struct error *err)
{
    struct pull_options pull;
    int r = sources_pull_options(request->pull, request->quiet, &pull, err);
    if (r < 0)
        return r;
    r = reuse_check(request, given, existing, err);
    if (r < 0)
        return r;
    r = network_edit_repeated(&request->network, request->quiet, existing, err);
    if (r < 0)
        return r;

    AUTO_JSON json_t *checked = json_incref(existing->plan);
    struct attach_mode mode = {
        .yes = request->yes,
        .reminds = !request->quiet,
        .pull = pull.policy,
        .locked = request->locked,
        .given = given,
    };
    AUTO_CLOSE int control = attach_sandbox(existing, &mode, err);
    if (control < 0)
        return control;
    /* An option that spelled out what the Kits said may ask for something else than they say now. */
    r = json_equal(checked, existing->plan) ? 0 : reuse_check(request, given, existing, err);
    if (r < 0)
        return r;
    r = request->auto_stop ? control_call(control, CONTROL_OP("unpin"), NULL, err) : 0;
    return r < 0 ? r : take_fd(&control);
}

static bool is_taken(const char *name)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_SANDBOX struct sandbox other = { 0 };
    return sandbox_load(name, &other, &ignored) == 0;
}

/*
 * Another run may store a sandbox of that name first, and then this one goes on as if it had come later. The variables
 * are not read again, since their file may be a pipe.
 */
static int enter(const struct sandbox_request *request, struct sandbox *draft, struct sandbox *existing,
                 struct error *err)
{
    AUTO_SETTINGS struct settings first = settings_copy(&draft->settings);
    for (int attempt = 1; !existing->id; attempt++) {
        int control = draft_create(request, draft, err);
        if (control != -EEXIST || attempt == MAX_ATTEMPTS || !is_taken(draft->name))
            return control;
        error_clear(err);
        sandbox_free(draft);
        *draft = (struct sandbox){ 0 };
        int r = identify(request, draft, existing, err);
        if (r < 0)
            return r;
        json_object_update(draft->settings.env, first.env);
        STRV_EACH(name, &first.typed_env)
            strv_add(&draft->settings.typed_env, name);
    }
    return reuse(request, &draft->settings, existing, err);
}

static bool wants_terminal(const struct sandbox_request *request, const struct streams *streams, const json_t *plan,
                           enum verb verb)
{
    if (request->tty || request->headless)
        return request->tty;
    return !request->detach && isatty(streams->input) && isatty(streams->output) &&
           (verb == VERB_NEW || !verbs_are_headless(plan));
}

struct workload_run {
    const struct sandbox_request *request;
    const struct streams *streams;
    const struct results *detached;
    struct invocation invocation;
    struct command_options options;
    const json_t *env;
};

/* Returns its exit status. */
static int run_workload(struct workload_run run, const struct sandbox *sandbox, int control, struct command_result *ret,
                        struct error *err)
{
    const struct sandbox_request *request = run.request;
    run.invocation.terminal = wants_terminal(request, run.streams, sandbox->plan, run.invocation.verb);
    AUTO_LAUNCH struct launch launch = { 0 };
    int r = launch_prepare(sandbox, NULL, run.env, &launch, err);
    if (r < 0)
        return r;
    r = launch_add_workload(sandbox, &run.invocation, &request->args, &launch, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int session_lock = -1;
    r = session_lock_claim_for_run(sandbox, &run.invocation, &session_lock, err);
    if (r < 0)
        return r;

    run.options.terminal = run.invocation.terminal;
    run.options.session_lock = &session_lock;
    AUTO_WATCHED_COMMAND int command = watch_command_begins(sandbox);
    int status = command_execute(control, &launch, &run.options, run.streams, ret, err);
    if (ret->end.how == COMMAND_DETACHED)
        control_warn_if_tied(sandbox);
    if (status != 0 || !request->detach)
        return status;
    run.detached->add(run.detached->context, sandbox->name);
    control_warn_if_tied(sandbox);
    if (request->remove || request->auto_stop)
        return 0;
    return control_call(control, CONTROL_OP("pin"), NULL, err);
}

/*
 * Tells the user what has happened, and removes a sandbox that was made for this run alone. For a job that goes on, its
 * holder and the supervisor do that later.
 */
static void finish(const struct sandbox_request *request, const struct sandbox *sandbox, int status,
                   const struct command_end *end, const json_t *closing)
{
    if (!request->remove)
        watch_check(sandbox);
    if (end->how != COMMAND_EXITED || end->is_reported)
        return;
    run_end_report_use(sandbox, closing);
    AUTO_ERROR struct error leftover = { 0 };
    if (request->remove && manage_remove(sandbox, &leftover) < 0)
        error_print(&leftover);
    /* After the removal, when nothing of the sandbox's can write any more. */
    if (status >= 0)
        run_end_report_changes(sandbox, closing);
}

/* Whoever has closed a terminal may well type the same `run` again, and expect to be back. */
static void point_to_runs_at_work(const struct sandbox *sandbox)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_JSON json_t *jobs = NULL;
    jobs_stored(sandbox, &jobs, &ignored);
    uint32_t latest = 0;
    JSON_EACH(job, jobs)
        if (!job_has_ended(job) && json_get_bool(job, "held") && job_is_run(job))
            latest = job_id(job);
    if (latest != 0)
        notice("this starts another run, while job %u is still at work; 'kitbox attach %s %u' returns to that", latest,
               sandbox->name, latest);
}

static int check_request(const struct sandbox_request *request, struct invocation *ret, struct error *err)
{
    if (!request->workload)
        return error_set(err, -EINVAL, "a run needs a workload or a sandbox; name one");
    int r = options_check_taken(request, FOR_RUN, err);
    if (r < 0)
        return r;
    r = options_invocation(request, ret, err);
    if (r < 0)
        return r;
    if (request->detach && request->detach_keys)
        return error_set(err, -EINVAL, "-d attaches nothing; give --detach-keys to 'kitbox attach'");
    if (request->tty && request->headless)
        return error_set(err, -EINVAL, "--tty contradicts --headless");
    if (request->no_workspace && request->workspaces.len > 0)
        return error_set(err, -EINVAL, "--no-workspace contradicts the workspace %s", request->workspaces.items[0]);
    return 0;
}

int kitbox_run(const struct sandbox_request *request, const struct streams *streams, const struct results *detached,
               struct error *err)
{
    struct workload_run run = { request, streams, detached };
    int r = check_request(request, &run.invocation, err);
    if (r < 0)
        return r;
    run.options = (struct command_options){ .kind = "run", .input = !request->detach, .detached = request->detach };
    r = command_options_read(request->timeout, request->detach_keys, &run.options, err);
    if (r < 0)
        return r;
    AUTO_SANDBOX struct sandbox draft = { 0 }, existing = { 0 };
    r = identify(request, &draft, &existing, err);
    if (r < 0)
        return r;
    r = draft_read_environment(request, existing.id ? &existing.settings : &draft.settings, &draft, err);
    if (r < 0)
        return r;

    int64_t began = network_log_now();
    AUTO_CLOSE int control = enter(request, &draft, &existing, err);
    if (control < 0)
        return control;
    const struct sandbox *sandbox = existing.id ? &existing : &draft;
    warnings_show_new();
    if (existing.id && !request->quiet && isatty(streams->errors))
        point_to_runs_at_work(sandbox);
    run.env = draft.settings.env;
    AUTO_JSON json_t *checkpoints = NULL;
    int status = checkpoints_begin_run(sandbox, began, &checkpoints, err);
    if (status == 0 && existing.id && !request->quiet)
        checkpoints_name_omissions(sandbox);
    AUTO_JSON json_t *closing =
        json_pack("{s:I, s:O*, s:b}", "began", (json_int_t)began, "checkpoints", checkpoints, "quiet", request->quiet);
    run.options.closing = closing;
    struct command_result result = { 0 };
    if (status == 0)
        status = run_workload(run, sandbox, control, &result, err);
    finish(request, sandbox, status, &result.end, closing);
    return status;
}
