#include "sandbox/create/places.h"

#include "base/fs.h"
#include "compose/plan.h"
#include "workspace/workspace.h"

#define READ_ONLY_USR "with the host workload /usr is the host's own, and read-only; use an image, or another path"

/* With the host workload, /usr is read-only. What a mixin's layers add there shows only once they are unpacked. */
static bool is_missing_for_good(const struct sandbox *draft, const char *path)
{
    JSON_EACH(kit, json_object_get(draft->plan, "kits"))
        if (json_array_size(json_object_get(kit, "layers")) > 0)
            return false;
    return json_get_bool(plan_workload(draft->plan), "host") && path_is_within(path, "/usr") &&
           !workspaces_hold_inside(draft, path) && access(path, F_OK) < 0;
}

static bool lies_below_any(const char *path, const struct strv *folders)
{
    STRV_EACH(folder, folders)
        if (path_is_within(path, folder) && !streq(path, folder))
            return true;
    return false;
}

static bool mounts_storage(const json_t *request)
{
    const char *type = json_get_text(request, "type");
    return streq(type, SANDBOX_TYPE("volume@1")) || streq(type, SANDBOX_TYPE("host-mount@1"));
}

int places_check(const struct sandbox *draft, struct error *err)
{
    AUTO_JSON json_t *workspaces = workspaces_inside(draft);
    bool has_link = json_get_bool(plan_workload(draft->plan), "host") && workspaces_first(&draft->settings);
    AUTO_STRV struct strv mounts = { 0 };
    JSON_EACH(request, json_object_get(draft->plan, "capabilities"))
        if (mounts_storage(request))
            strv_add(&mounts, json_get_text(json_object_get(request, "config"), "path"));
    JSON_EACH(request, json_object_get(draft->plan, "capabilities")) {
        const char *path = json_get_text(json_object_get(request, "config"), "path");
        const char *kit = json_get_text(request, "kit");
        if (!mounts_storage(request))
            continue;
        if (json_has_str(workspaces, path))
            return error_refuse(err, "the Kit %s's mount at %s would hide the workspace there; change one of the two",
                                kit, path);
        if (has_link && after_prefix(path, "/home/agent/workspace/") && !workspaces_hold_inside(draft, path))
            return error_refuse(err,
                                "the Kit %s's mount at %s lies below ~/workspace, which is only a link here; put it "
                                "below %s, or elsewhere",
                                kit, path, workspace_target(workspaces_first(&draft->settings)));
        if (is_missing_for_good(draft, path) && !lies_below_any(path, &mounts))
            return error_refuse(err, "the Kit %s cannot mount %s: " READ_ONLY_USR, kit, path);
    }
    const json_t *lifecycle = json_object_get(plan_capability(draft->plan, SANDBOX_TYPE("lifecycle@1")), "config");
    JSON_EACH(file, json_object_get(lifecycle, "files")) {
        const char *path = json_get_text(file, "path");
        if (is_missing_for_good(draft, path) && !lies_below_any(path, &mounts))
            return error_refuse(err, "the Kit %s cannot write %s: " READ_ONLY_USR, json_get_text(file, "kit"), path);
    }
    return 0;
}
