#include "sandbox/create/announce.h"

#include "base/fs.h"
#include "guard/client.h"
#include "kit/capability.h"
#include "sandbox/checkpoint/automatic.h"
#include "sandbox/report/notes.h"
#include "workspace/git_place.h"

static bool yields_to(const char *type, const char *other)
{
    const struct capability_type *known = capability_find(other);
    return known && streq(known->rival, type);
}

/* Whether the Kit asked for the same thing in another version too, and got that. */
static bool has_stand_in(const json_t *plan, const json_t *skipped)
{
    const char *type = json_get_text(skipped, "type");
    JSON_EACH(item, json_object_get(plan, "selection")) {
        if (!json_get_bool(item, "selected") || !streq(json_get_str(item, "kit"), json_get_str(skipped, "kit")))
            continue;
        JSON_EACH(member, json_object_get(item, "members"))
            if (yields_to(type, json_get_text(member, "type")) || yields_to(json_get_text(member, "type"), type))
                return true;
    }
    return false;
}

/* Two Kits may have one name. */
static const char *origin_of_kit(const json_t *plan, const char *name)
{
    JSON_EACH(kit, json_object_get(plan, "kits"))
        if (streq(json_get_str(kit, "name"), name))
            return json_get_text(kit, "origin");
    return name;
}

void announce_skipped(const json_t *plan)
{
    JSON_EACH(skipped, json_object_get(plan, "skipped")) {
        const char *type = json_get_text(skipped, "type"), *kit = json_get_text(skipped, "kit");
        const char *reason = json_get_text(skipped, "reason");
        /* A Kit may have several requests of one type skipped, each for its own reason. */
        AUTO_FREE char *subject = xasprintf("skipped %s %s %s", origin_of_kit(plan, kit), type, reason);
        if (!has_stand_in(plan, skipped))
            note_once(subject, "skipped the optional %s of %s: %s", type, kit, reason);
    }
}

/* Whoever has been getting a VM without asking for one must hear when that ends. */
static void note_isolation(const struct sandbox_request *request, const struct sandbox *sandbox)
{
    bool automatic = streq(request->isolation ?: "auto", "auto");
    const char *subject = automatic ? "automatic isolation" : "chosen isolation";
    if (sandbox->settings.isolation == ISOLATION_NS)
        note_once(subject, "the sandbox is isolated by namespaces, so it shares this host's kernel");
    else if (automatic && !request->accel)
        note_withdraw(subject);
}

static void note_repository(const struct settings *settings, const struct workspace *workspace)
{
    const char *path = workspace->path, *repository = workspace->repository;
    if (repository) {
        AUTO_FREE char *as_submodule = git_submodule_repository(path);
        note_once(path, "%s is a %s, so its repository %s is shared too", path,
                  as_submodule ? "submodule" : "linked worktree", repository);
        return;
    }
    AUTO_FREE char *problem = git_explain_unreachable(settings, workspace);
    if (problem)
        note_once(path, "%s", problem);
}

static void note_guard(const struct settings *settings)
{
    bool has_repository = false;
    LIST_EACH(workspace, &settings->workspaces) {
        AUTO_FREE char *dot_git = path_join(workspace->path, ".git");
        if (!workspace->read_only && !settings_clone_workspace(settings, workspace_index) && access(dot_git, F_OK) == 0)
            has_repository = true;
    }
    if (!has_repository || settings->no_guard || settings->is_private)
        return;
    AUTO_ERROR struct error why = { 0 };
    if (guard_check_device(&why) < 0)
        note_once("guard", "git's hooks and settings are read-only in the sandbox, since kitbox %s", why.message);
    else
        note_withdraw("guard");
}

void announce_created(const struct sandbox_request *request, const struct sandbox *sandbox)
{
    note_isolation(request, sandbox);
    checkpoints_name_omissions(sandbox);
    LIST_EACH(workspace, &sandbox->settings.workspaces)
        if (!settings_clone_workspace(&sandbox->settings, workspace_index))
            note_repository(&sandbox->settings, workspace);
    note_guard(&sandbox->settings);
    if (settings_have_one_user(&sandbox->settings))
        note_once("users", "with no subuid range the sandbox has one user, so sudo does not work; 'kitbox doctor' has "
                           "the remedy");
    else
        note_withdraw("users");
}
