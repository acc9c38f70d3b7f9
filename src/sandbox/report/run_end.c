#include "sandbox/report/run_end.h"

#include "base/alloc.h"
#include "base/warnings.h"
#include "sandbox/checkpoint/automatic.h"
#include "sandbox/jobs/find.h"
#include "sandbox/report/network_summary.h"
#include "secret/logins.h"

void run_end_report_use(const struct sandbox *sandbox, const json_t *run)
{
    if (json_get_bool(run, "quiet"))
        return;
    network_summary_report(sandbox, json_get_int(run, "began"), sandbox->settings.ephemeral);
    logins_report(sandbox, json_get_int(run, "began"));
}

void run_end_report_changes(const struct sandbox *sandbox, const json_t *run)
{
    AUTO_FREE char *alert =
        checkpoints_end_run(sandbox, json_object_get(run, "checkpoints"), json_get_bool(run, "quiet"));
    if (!alert || ui_audience() != AUDIENCE_NOBODY)
        return;
    AUTO_FREE char *message = xasprintf("a run of sandbox '%s' has ended unseen: %s", sandbox->name, alert);
    AUTO_JSON json_t *warning = warnings_new(sandbox->id, sandbox->name, "changes", message);
    warnings_add(warning);
}

json_t *run_end_find_pending(const struct sandbox *sandbox)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_JSON json_t *jobs = NULL;
    jobs_stored(sandbox, &jobs, &ignored);
    JSON_EACH(job, jobs)
        if (!job_has_ended(job) && json_object_get(job, "closing"))
            return json_incref(json_object_get(job, "closing"));
    return NULL;
}
