/* Getting the work out of a sandbox that was made with --private. */
#include "base/alloc.h"
#include "base/ui.h"
#include "sandbox/apply/report.h"
#include "sandbox/clone/fetch.h"

static int prepare(struct job *job, char **ret_plan, struct error *err)
{
    int r = job_prepare(job, err);
    if (r < 0)
        return r;
    r = report_conflicts(job, err);
    if (r < 0)
        return r;
    *ret_plan = report_plan(job);
    return 0;
}

/* What the user is shown, and what stands behind it. Equal ones mean the same job. */
static json_t *describe_job(const struct job *job, const char *plan)
{
    json_t *description = json_pack("[s, O?]", plan, job->states.now);
    LIST_EACH(folder, &job->folders)
        json_array_append_new(description, json_string(json_get_text(folder->files, "state")));
    return description;
}

static int carry_out(struct job *job, bool is_approved, struct error *err)
{
    const char *name = job->sandbox->name;
    bool writes = job_writes(job);
    int r = job_carry_out(job, is_approved, err);
    if (r >= 0)
        report_remains(job);
    if (r >= 0)
        notice(writes ? "applied the work of sandbox '%s'" : "nothing to apply from sandbox '%s'", name);
    if (writes)
        report_checkpoints(job);
    if (r >= 0 || err->refused)
        return r;
    AUTO_FREE char *cause = take_ptr(&err->message);
    return error_set(err, r, "%s\nThe sandbox still has its work. Mend that, and run the same 'kitbox apply' to finish",
                     cause);
}

/* Carries the job out unless it needs approval. Then `ret` gets its description. */
static int begin(const struct sandbox *sandbox, const struct apply_request *request, json_t **ret, struct error *err)
{
    AUTO_JOB struct job job = JOB_INIT(sandbox, request);
    AUTO_FREE char *plan = NULL;
    int r = prepare(&job, &plan, err);
    if (r < 0)
        return r;
    ui_show(plan);
    if (request->yes || !job_writes(&job))
        return carry_out(&job, false, err);
    *ret = describe_job(&job, plan);
    return 0;
}

/* The job is dropped while the user is asked, so that they can still look into the sandbox. It is then made again. */
int kitbox_apply(const struct sandbox *sandbox, const struct apply_request *request, struct error *err)
{
    if (sandbox->settings.clone)
        return error_set(err, -EINVAL, "sandbox '%s' works on a clone; use 'kitbox fetch %s'", sandbox->name,
                         sandbox->name);
    if (!sandbox->settings.is_private)
        return error_set(err, -EINVAL, "sandbox '%s' was made without --private, so its changes are in its workspace",
                         sandbox->name);
    AUTO_JSON json_t *shown = NULL;
    int r = begin(sandbox, request, &shown, err);
    if (r < 0 || !shown)
        return r;
    r = ui_approve("applying this needs", err);
    if (r < 0)
        return r;

    AUTO_JOB struct job job = JOB_INIT(sandbox, request);
    AUTO_FREE char *plan = NULL;
    r = prepare(&job, &plan, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *present = describe_job(&job, plan);
    if (!json_equal(shown, present))
        return error_refuse(err, "the work of sandbox '%s', or yours, has changed since it was shown; apply again",
                            sandbox->name);
    return carry_out(&job, true, err);
}

static int fetch_private(const struct sandbox *sandbox, struct error *err)
{
    AUTO_JOB struct job job = JOB_INIT(sandbox, NULL);
    AUTO_FREE char *plan = NULL;
    int r = prepare(&job, &plan, err);
    if (r < 0)
        return r;
    r = job_carry_out(&job, false, err);
    if (r < 0)
        return r;
    ui_show(plan);
    notice("%s; its files, and repositories that you lack, come with 'kitbox apply %s'",
           job_writes(&job) ? "fetched the sandbox's commits" : "the sandbox has no new commits", sandbox->name);
    return 0;
}

int kitbox_fetch(const struct sandbox *sandbox, struct error *err)
{
    return sandbox->settings.is_private ? fetch_private(sandbox, err) : clone_fetch(sandbox, err);
}
