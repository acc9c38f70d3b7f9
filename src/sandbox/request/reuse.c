#include "sandbox/request/reuse.h"

#include "base/alloc.h"
#include "caps/table.h"
#include "compose/plan.h"
#include "image/template.h"
#include "sandbox/request/options.h"
#include "sandbox/revision.h"
#include "workspace/git_place.h"
#include "workspace/workspace.h"

#define RECREATE "kitbox recreate"

/* `command`, unless null, can make the change. */
static int refuse(const struct sandbox *sandbox, const char *what, const char *command, struct error *err)
{
    AUTO_FREE char *remedy = command ? xasprintf("'%s', ", command) : xstrdup("");
    return error_set(err, -EEXIST,
                     "sandbox '%s' exists already, and this run cannot change its %s; use %s'kitbox rm' or another "
                     "--name",
                     sandbox->name, what, remedy);
}

/* A sandbox that a release made in a submodule has no repository on record, and can still be run. */
static bool has_same_repository(const struct workspace *a, const struct workspace *b)
{
    if (option_same_text(a->repository, b->repository))
        return true;
    AUTO_FREE char *as_submodule = git_submodule_repository(a->path);
    return as_submodule && (!a->repository || !b->repository);
}

static bool has_workspace(const struct settings *settings, const struct workspace *wanted)
{
    LIST_EACH(workspace, &settings->workspaces)
        if (streq(workspace->path, wanted->path) && workspace->read_only == wanted->read_only &&
            has_same_repository(workspace, wanted))
            return true;
    return false;
}

/* Only the first one's place matters, since commands start there. */
static bool has_same_workspaces(const struct settings *given, const struct settings *stored)
{
    LIST_EACH(workspace, &given->workspaces)
        if (!has_workspace(stored, workspace))
            return false;
    LIST_EACH(workspace, &stored->workspaces)
        if (!has_workspace(given, workspace))
            return false;
    return option_same_text(workspaces_first(given), workspaces_first(stored));
}

/* With a workload and no workspace, `run` means the current folder. */
static int check_folder(const struct sandbox *existing, struct error *err)
{
    const char *first = workspaces_first(&existing->settings);
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    if (!first || (cwd && workspaces_hold(&existing->settings, cwd)))
        return 0;
    return error_set(err, -EEXIST,
                     "sandbox '%s' works in %s, not in this folder; name that folder as the workspace to go on there, "
                     "or choose another --name",
                     existing->name, first);
}

/* A start mounts whichever folder has a workspace's path, but a clone and a linked repository stay the old folder's. */
static int check_not_replaced(const struct settings *asked, const struct sandbox *existing, struct error *err)
{
    const char *first = workspaces_first(&existing->settings), *name = existing->name;
    const char *cloned = existing->settings.clone_origin;
    AUTO_FREE char *present = cloned ? workspace_identity(first) : NULL;
    if (cloned && !streq(cloned, present))
        return error_refuse(err,
                            "%s is no longer the folder that sandbox '%s' cloned; go on in that clone with 'kitbox run "
                            "%s', or choose another --name for the new folder",
                            first, name, name);
    LIST_EACH(given, &asked->workspaces)
        LIST_EACH(stored, &existing->settings.workspaces) {
            const char *path = given->path, *repository = stored->repository;
            if (repository && streq(path, stored->path) && !streq(repository, given->repository))
                return error_refuse(err,
                                    "%s is no longer a worktree of %s, which sandbox '%s' shares; use 'kitbox rm' or "
                                    "another --name",
                                    path, repository, name);
        }
    return 0;
}

static int check_workload_and_workspaces(const struct sandbox_request *request, const struct settings *given,
                                         const struct sandbox *existing, struct error *err)
{
    bool by_workload = sources_name_kit(given->workload, plan_workload(existing->plan));
    bool by_name = streq(request->workload, existing->name) || streq(request->workload, existing->id);
    if (!by_name && !by_workload) {
        AUTO_FREE char *workload = xasprintf("workload, %s", existing->settings.workload);
        return refuse(existing, workload, RECREATE, err);
    }
    if (by_workload || request->workspaces.len > 0) {
        int r = check_not_replaced(given, existing, err);
        if (r < 0)
            return r;
    }
    if (request->workspaces.len == 0 && !request->no_workspace)
        return by_workload ? check_folder(existing, err) : 0;
    return has_same_workspaces(given, &existing->settings) ? 0 : refuse(existing, "workspaces", NULL, err);
}

/* A row that does not say what becomes of it is refused, and so is never ignored. */
static bool row_agrees(const struct option *row, const struct option_use *use, const struct settings *given,
                       const struct sandbox *existing)
{
    if (row->reuse == REUSE_UNSTATED)
        return false;
    return row->agrees ? row->agrees(use, given, existing) : row->reuse != REUSE_MUST_AGREE;
}

static int check_options(const struct sandbox_request *request, const struct settings *given,
                         const struct sandbox *existing, struct error *err)
{
    OPTIONS_EACH(row, FOR_RUN)
    {
        AUTO_OPTION_USE struct option_use use = options_use(request, row);
        if (!use.value || row_agrees(row, &use, given, existing))
            continue;
        AUTO_FREE char *what =
            row->changes ? xasprintf("%s with --%s", row->changes, row->name) : xasprintf("--%s", row->name);
        return refuse(existing, what, options_find(FOR_RECREATE, row->name) ? RECREATE : row->changed_by, err);
    }
    return 0;
}

/* A variable holds for the one command, but what a Kit has made of its old value stays. */
static int check_environment(const struct sandbox_request *request, const struct settings *given,
                             const struct sandbox *existing, struct error *err)
{
    int r = revision_depends_on(existing, given->env, err);
    if (r <= 0)
        return r;
    AUTO_FREE char *what = xasprintf("Kits' settings, which refer to a variable of --%s",
                                     request->env.assignments.len > 0 ? "env" : "env-file");
    return refuse(existing, what, NULL, err);
}

static void say_if_template_changed(const struct sandbox *existing)
{
    const json_t *template = json_object_get(plan_workload(existing->plan), "template");
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_IMAGE struct image image = { 0 };
    if (template_resolve(json_get_text(template, "ref"), &(struct pull_options){ PULL_NEVER, true }, &image,
                         &ignored) == 0 &&
        !streq(image.digest, json_get_str(template, "digest")))
        notice("the template %s has changed since sandbox '%s' was made. That takes a fresh root: 'kitbox recreate %s'",
               json_get_text(template, "ref"), existing->name, existing->name);
}

int reuse_check(const struct sandbox_request *request, const struct settings *given, const struct sandbox *existing,
                struct error *err)
{
    int r = sandbox_check_plan(existing, err);
    if (r < 0)
        return r;
    struct sandbox in_full = sandbox_in_full(existing);
    r = check_workload_and_workspaces(request, given, &in_full, err);
    if (r < 0)
        return r;
    r = check_options(request, given, &in_full, err);
    if (r < 0)
        return r;
    if (request->template)
        say_if_template_changed(&in_full);
    return check_environment(request, given, &in_full, err);
}

void reuse_keep_limits(const struct settings *given, struct settings *settings)
{
    OPTIONS_EACH(row, FOR_RUN)
    if (row->keep)
        row->keep(given, settings);
}
