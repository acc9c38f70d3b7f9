/* What there is to know of sandboxes, as data. */
#include "caps/table.h"
#include "control/control.h"
#include "sandbox/jobs/find.h"
#include "sandbox/kitbox.h"
#include "sandbox/network/reach.h"
#include "sandbox/report/warnings.h"
#include "sandbox/sweep.h"
#include "store/hook_logs.h"
#include "workspace/shared_sockets.h"
#include "workspace/watch.h"

static json_t *summary_of(const struct sandbox *sandbox)
{
    json_t *workspaces = json_array();
    LIST_EACH(workspace, &sandbox->settings.workspaces)
        json_array_append_new(workspaces, json_sprintf("%s%s", workspace->path, workspace->read_only ? ":ro" : ""));
    return json_pack("{s:s, s:s, s:s, s:s, s:s, s:o}", "name", sandbox->name, "id", sandbox->id, "agent",
                     sandbox->settings.agent, "status", control_is_running(sandbox) ? "running" : "stopped",
                     "isolation", isolation_names[sandbox->settings.isolation], "workspaces", workspaces);
}

/* Those of the workspaces that are linked worktrees. */
static json_t *shared_repositories(const struct settings *settings)
{
    json_t *repositories = json_array();
    LIST_EACH(workspace, &settings->workspaces)
        if (!settings_clone_workspace(settings, workspace_index))
            json_array_append_new(repositories, json_string(workspace->repository));
    return repositories;
}

/* Not the whole plan: its environment and args may hold secrets, and this output gets pasted into reports. */
static json_t *describe(const struct sandbox *sandbox)
{
    json_t *kits = json_array();
    JSON_EACH(kit, json_object_get(sandbox->plan, "kits"))
        json_array_append_new(kits, json_pack("{s:s, s:s, s:s, s:s}", "name", json_get_text(kit, "name"), "kind",
                                              json_get_text(kit, "kind"), "ref", json_get_text(kit, "ref"), "digest",
                                              json_get_text(kit, "digest")));
    json_t *description = summary_of(sandbox);
    json_object_set_new(description, "kits", kits);
    json_object_set_new(description, "sharedRepositories", shared_repositories(&sandbox->settings));
    json_object_set_new(description, "private", json_boolean(sandbox->settings.is_private));
    json_object_set_new(description, "singleUser", json_boolean(settings_have_one_user(&sandbox->settings)));
    /* Keys are printed in the order in which they were first set. This one holds the place for its type's value. */
    json_object_set_new(description, "ports", json_array());
    json_object_set_new(description, "sockets", shared_sockets_describe(&sandbox->settings));
    caps_describe(sandbox, description);
    json_object_set_new(description, "surface", reach_surface(sandbox));
    json_object_set(description, "network", sandbox->network);
    json_object_set_new(description, "created", json_string(sandbox->settings.created));
    json_object_set_new(description, "offline", json_boolean(sandbox->settings.offline));
    json_object_set_new(description, "template", json_string(sandbox->settings.template));
    static const char *const from_plan[] = { "skipped", "selection" };

    TABLE_EACH(key, from_plan)
        json_object_set(description, *key, json_object_get(sandbox->plan, *key));
    return description;
}

static void add_warnings(json_t *object, const json_t *warnings, const char *sandbox_id)
{
    AUTO_JSON json_t *described = warnings_describe(warnings, sandbox_id);
    if (json_array_size(described) > 0)
        json_object_set(object, "warnings", described);
}

void sandbox_list_free(struct sandbox_list *list)
{
    json_decref(list->listing);
    json_decref(list->warnings);
}

/* A setting from a newer kitbox keeps a sandbox from starting, but a listing needs only those that we know. */
static int find_to_list(const char *name, struct sandbox *ret, struct error *err)
{
    int r = kitbox_find(name, ret, err);
    if (r != -EBADMSG)
        return r;
    AUTO_ERROR struct error ignored = { 0 };
    if (sandbox_load_even_damaged(name, ret, &ignored) < 0 || !ret->settings_are_partial)
        return r;
    error_clear(err);
    return 0;
}

int kitbox_list(struct sandbox_list *ret, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    int r = sandbox_list_names(&names, err);
    if (r < 0)
        return r;
    sweep_once();

    /* One damaged record does not hide the other sandboxes. */
    AUTO_ERROR struct error problem = { 0 };
    *ret = (struct sandbox_list){ .listing = json_pack("{s:[]}", "sandboxes"), .is_whole = true };
    json_t *sandboxes = json_object_get(ret->listing, "sandboxes");
    STRV_EACH(name, &names) {
        AUTO_SANDBOX struct sandbox sandbox = { 0 };
        r = find_to_list(name, &sandbox, &problem);
        if (r == 0) {
            watch_catch_up(&sandbox);
            json_t *summary = summary_of(&sandbox);
            json_object_set_new(summary, "job", jobs_summary(&sandbox));
            json_array_append_new(sandboxes, summary);
        } else if (r != -ENOENT) {
            error_print(&problem);
            ret->is_whole = false;
        }
    }

    if (warnings_pending(NULL, &ret->warnings, &problem) < 0) {
        error_print(&problem);
        ret->is_whole = false;
    }
    add_warnings(ret->listing, ret->warnings, NULL);
    JSON_EACH(sandbox, sandboxes)
        add_warnings(sandbox, ret->warnings, json_get_text(sandbox, "id"));
    return 0;
}

int kitbox_inspect(const struct sandbox *sandbox, json_t **ret, json_t **ret_warnings, struct error *err)
{
    int r = sandbox_check_format(sandbox, err);
    if (r < 0)
        return r;
    watch_catch_up(sandbox);
    r = warnings_pending(sandbox->id, ret_warnings, err);
    if (r < 0)
        return r;
    *ret = describe(sandbox);
    json_object_set_new(*ret, "warnings", warnings_describe(*ret_warnings, NULL));
    return 0;
}

int kitbox_logs(const struct sandbox *sandbox, json_t **ret, struct error *err)
{
    AUTO_CLOSE int dir = sandbox_open_dir(sandbox, err);
    return dir < 0 ? dir : hook_logs_read(dir, ret, err);
}
