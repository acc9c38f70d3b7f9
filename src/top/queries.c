#include "top/queries.h"

#include "control/control.h"
#include "sandbox/kitbox.h"
#include "sandbox/report/warnings.h"
#include "top/board.h"
#include "top/task.h"
#include "workspace/workspace.h"

static json_t *describe(const struct sandbox *sandbox, const json_t *warnings)
{
    AUTO_JSON json_t *own = warnings_describe(warnings, sandbox->id);
    const struct settings *settings = &sandbox->settings;
    const char *status = kitbox_is_running(sandbox) ? "running" : sandbox_is_damaged(sandbox) ? "damaged" : "stopped";
    return json_pack("{s:s, s:s, s:s?, s:s, s:s?, s:b, s:I}", "id", sandbox->id, "name", sandbox->name, "agent",
                     settings->agent, "status", status, "workspace", workspaces_first(settings), "ephemeral",
                     settings->ephemeral, "warnings", (json_int_t)json_array_size(own));
}

/* kitbox_list() also searches each running sandbox's workspace for git's hooks, which costs too much for every second. */
int query_sandboxes(UNUSED const json_t *unused, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    int r = sandbox_list_names(&names, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *warnings = NULL;
    if (warnings_pending(NULL, &warnings, err) < 0)
        error_print(err);

    json_t *sandboxes = json_array();
    STRV_EACH(name, &names) {
        AUTO_SANDBOX struct sandbox sandbox = { 0 };
        r = sandbox_load_even_damaged(name, &sandbox, err);
        if (r < 0 && r != -ENOENT)
            error_print(err);
        /* An ephemeral one that has ended only waits to be swept up. */
        if (r == 0 && (!sandbox.settings.ephemeral || kitbox_is_running(&sandbox)))
            json_array_append_new(sandboxes, describe(&sandbox, warnings));
    }
    task_send(json_pack("{s:o, s:I}", "sandboxes", sandboxes, "warnings", (json_int_t)json_array_size(warnings)));
    return 0;
}

int query_jobs(UNUSED const json_t *unused, struct error *err)
{
    json_t *jobs = NULL;
    int r = kitbox_list_jobs(NULL, &jobs, err);
    if (r >= 0)
        task_send(jobs);
    return r;
}

int query_requests(UNUSED const json_t *unused, struct error *err)
{
    json_t *requests = NULL;
    int r = kitbox_survey_requests(NULL, false, &requests, err);
    if (r >= 0)
        task_send(requests);
    return r;
}

int query_changes(const json_t *sandbox, struct error *err)
{
    struct strv no_paths = { 0 };
    struct diff_request request = { .operand = json_get_text(sandbox, "id"), .paths = &no_paths, .patch = -1 };
    AUTO_JSON json_t *result = NULL;
    int r = kitbox_diff(&request, &result, err);
    if (r >= 0)
        task_send(json_integer((json_int_t)json_array_size(json_object_get(result, "changes"))));
    return r;
}

/* The screen can be a second behind. */
static int check_no_job_works(const struct sandbox *sandbox, struct error *err)
{
    if (control_predates_jobs(sandbox))
        return error_refuse(err,
                            "an older kitbox started it, so a command may be working unseen; 'kitbox stop %s' stops it",
                            sandbox->name);
    AUTO_JSON json_t *jobs = NULL;
    int r = kitbox_list_jobs(sandbox, &jobs, err);
    if (r < 0)
        return r;
    JSON_EACH(job, jobs)
        if (is_running(job))
            return error_refuse(err, "a job has just started in '%s', so it was not stopped", sandbox->name);
    return 0;
}

int order_stop(const json_t *order, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = kitbox_find_even_damaged(json_get_text(json_object_get(order, "sandbox"), "id"), &sandbox, err);
    if (r < 0)
        return r;
    r = json_get_bool(order, "confirmed") ? 0 : check_no_job_works(&sandbox, err);
    if (r < 0)
        return r;
    return kitbox_stop(&sandbox, err);
}

/* The user has read the request's note, so that approves what it tells of. */
int order_answer(const json_t *order, struct error *err)
{
    const json_t *request = json_object_get(order, "request");
    AUTO_STRV struct strv ids = { 0 };
    strv_add(&ids, json_get_text(request, "id"));
    struct requests_answer answer = { .ids = &ids,
                                      .allow = json_get_bool(order, "allow"),
                                      .whole_host = json_get_bool(order, "wholeHost"),
                                      .yes = json_get_bool(request, "needsApproval") };
    return kitbox_respond_to_requests(&answer, NULL, err);
}
