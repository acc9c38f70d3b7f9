#include "base/alloc.h"
#include "base/ui.h"
#include "job/viewers.h"
#include "sandbox/report/run_end.h"

static void add_notice(void *job, const char *text)
{
    job_tell(job, text);
}

static bool show_nothing(UNUSED void *job, UNUSED const char *lines)
{
    return false;
}

static enum audience stored_output(UNUSED void *job)
{
    return AUDIENCE_OUTPUT;
}

void closing_report(struct job *job, const char *sandbox_id, const json_t *closing, bool is_stopping)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    if (sandbox_load(sandbox_id, &sandbox, &err) < 0) {
        job_tell(job, err.message);
        return;
    }
    if (is_stopping) {
        AUTO_FREE char *text =
            xasprintf("the sandbox was stopped during this run; 'kitbox diff %s' shows what has changed", sandbox.name);
        job_tell(job, text);
        return;
    }
    /* With --rm, the output is about to go. */
    bool is_heard = !sandbox.settings.ephemeral || viewers_count() > 0;
    const struct ui *usual = ui_current();
    struct ui into_output = {
        .notice = add_notice, .show = show_nothing, .audience = is_heard ? stored_output : NULL, .context = job
    };
    ui_use(&into_output);
    run_end_report_use(&sandbox, closing);
    run_end_report_changes(&sandbox, closing);
    ui_use(usual);
    job->is_reported = true;
}
