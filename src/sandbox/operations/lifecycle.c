/* Finding, making, starting, stopping and removing a sandbox. */
#include "compose/narrow.h"
#include "control/control.h"
#include "sandbox/apply/unapplied.h"
#include "sandbox/attach.h"
#include "sandbox/clone/fetch.h"
#include "sandbox/create/draft.h"
#include "sandbox/kitbox.h"
#include "sandbox/manage.h"
#include "sandbox/report/run_end.h"
#include "sandbox/report/warnings.h"
#include "sandbox/request/apply.h"
#include "sandbox/request/options.h"
#include "sandbox/sweep.h"

int kitbox_find(const char *name, struct sandbox *ret, struct error *err)
{
    sweep_once();
    int r = sandbox_load(name, ret, err);
    if (r == 0) {
        warnings_follow(ret->id);
        sweep_sandbox(ret->id);
    }
    if (r < 0 || !manage_collect(ret))
        return r;
    sandbox_free(ret);
    return sandbox_load(name, ret, err);
}

int kitbox_find_even_damaged(const char *name, struct sandbox *ret, struct error *err)
{
    int r = kitbox_find(name, ret, err);
    return r == -EBADMSG ? sandbox_load_even_damaged(name, ret, err) : r;
}

bool kitbox_is_running(const struct sandbox *sandbox)
{
    return control_is_running(sandbox);
}

int kitbox_create(const struct sandbox_request *request, struct sandbox *ret, struct error *err)
{
    int r = options_check_taken(request, FOR_CREATE, err);
    if (r < 0)
        return r;
    r = draft_from_request(request, ret, err);
    if (r < 0)
        return r;
    r = draft_read_environment(request, &ret->settings, ret, err);
    if (r < 0)
        return r;

    /* A name that is taken is found out before anything is fetched or approved. */
    AUTO_SANDBOX struct sandbox existing = { 0 };
    r = kitbox_find(ret->name, &existing, err);
    if (r != -ENOENT)
        return r < 0 ? r : sandbox_name_taken(ret->name, err);

    AUTO_CLOSE int control = draft_create(request, ret, err);
    return control < 0 ? control : 0;
}

/* `run` may be null. Returns `result`, which is that of stopping the sandbox. */
static int tell_of_ended_run(int result, const struct sandbox *sandbox, const json_t *run)
{
    if (result == 0 && run)
        run_end_report_changes(sandbox, run);
    return result;
}

int kitbox_recreate(const struct sandbox *sandbox, const struct sandbox_request *request, struct error *err)
{
    int r = options_check_taken(request, FOR_RECREATE, err);
    if (r < 0)
        return r;
    if (request->workspaces.len > 0)
        return error_set(err, -EINVAL, "a sandbox keeps its workspaces when it is recreated; name none");
    r = sandbox_check_format(sandbox, err);
    if (r < 0)
        return r;
    if (sandbox->settings.ephemeral)
        return error_set(err, -EINVAL, "sandbox '%s' is being removed, or was run with --rm and ends with its command",
                         sandbox->name);

    /* The sandbox is not touched until the new plan is approved and its layers are there. */
    AUTO_SANDBOX struct sandbox next = {
        .id = xstrdup(sandbox->id),
        .name = xstrdup(sandbox->name),
        .settings = settings_copy(&sandbox->settings),
        .network = json_incref(sandbox->network),
    };
    r = request_revise_settings(request, sandbox->plan, &next.settings, err);
    if (r < 0)
        return r;
    r = draft_complete(request, plan_in_full(sandbox->plan), &next, err);
    if (r < 0)
        return r;
    r = request->force ? 0 : clone_check_root(sandbox, err);
    if (r < 0)
        return r;
    r = request->force ? 0 : private_check_root(sandbox, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *run = run_end_find_pending(sandbox);
    AUTO_CLOSE int control = manage_replace(sandbox, &next, err);
    return tell_of_ended_run(MIN(control, 0), &next, run);
}

int kitbox_start(struct sandbox *sandbox, bool yes, struct error *err)
{
    AUTO_CLOSE int control = attach_sandbox(sandbox, &(struct attach_mode){ .yes = yes, .reminds = true }, err);
    return control < 0 ? control : 0;
}

int kitbox_stop(const struct sandbox *sandbox, struct error *err)
{
    /* A whole stop also ends the watch on the workspaces. Without their paths it would end it unchecked. */
    if (sandbox->settings_are_lost)
        return control_stop(sandbox, err);
    AUTO_JSON json_t *run = run_end_find_pending(sandbox);
    return tell_of_ended_run(manage_stop(sandbox, err), sandbox, run);
}

int kitbox_remove(const struct sandbox *sandbox, bool force, struct error *err)
{
    /* What a run has done to a copy goes with the sandbox. */
    bool works_on_copy = sandbox->settings.is_private || sandbox->settings.clone;
    AUTO_JSON json_t *run = works_on_copy || sandbox_is_damaged(sandbox) ? NULL : run_end_find_pending(sandbox);
    int r = force ? manage_discard(sandbox, err) : manage_remove(sandbox, err);
    return tell_of_ended_run(r, sandbox, run);
}
