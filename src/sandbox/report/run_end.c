#include "sandbox/report/run_end.h"

#include "sandbox/checkpoint/automatic.h"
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
    checkpoints_end_run(sandbox, json_object_get(run, "checkpoints"), json_get_bool(run, "quiet"));
}
