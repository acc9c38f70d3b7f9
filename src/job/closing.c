#include "base/ui.h"
#include "job/job.h"
#include "sandbox/report/run_end.h"

static void add_notice(void *job, const char *text)
{
    job_tell(job, text);
}

static bool show_nothing(UNUSED void *job, UNUSED const char *lines)
{
    return false;
}

void closing_report(struct job *job, const char *sandbox_id, const json_t *closing)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    if (sandbox_load(sandbox_id, &sandbox, &err) < 0) {
        job_tell(job, err.message);
        return;
    }
    const struct ui *usual = ui_current();
    struct ui into_output = { .notice = add_notice, .show = show_nothing, .context = job };
    ui_use(&into_output);
    run_end_report_use(&sandbox, closing);
    run_end_report_changes(&sandbox, closing);
    ui_use(usual);
}
