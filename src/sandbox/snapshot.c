#include "sandbox/snapshot.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "caps/agent_context.h"
#include "caps/credential/credential.h"
#include "caps/git_identity.h"
#include "caps/lifecycle.h"
#include "caps/skills.h"
#include "compose/plan.h"
#include "control/control.h"
#include "image/template.h"
#include "image/view.h"
#include "linux/disk_reserve.h"
#include "sandbox/layout.h"
#include "sandbox/trust.h"
#include "secret/binding.h"
#include "wire/init.h"

/* A mixin brings these again, and would collide with a template that had them. */
static int add_mixin_files(const struct sandbox *sandbox, struct strv *paths, struct error *err)
{
    struct idmap map;
    AUTO_VIEW struct view view = { 0 };
    int r = layout_map(sandbox, &map, err);
    JSON_EACH(kit, json_object_get(sandbox->plan, "kits"))
        if (r == 0 && kit != plan_workload(sandbox->plan))
            r = view_add(&view, json_object_get(kit, "layers"), &map, err);
    for (size_t i = 0; r == 0 && i < view.count; i++) {
        const struct inventory *inventory = &view.layers[i].inventory;
        for (const struct inventory_entry *at = inventory->entries; at < inventory->entries + inventory->count; at++)
            if (at->kind != ENTRY_FOLDER)
                strv_add(paths, inventory_string(inventory, at->path));
    }
    return r;
}

/* What every sandbox writes for itself. A Kit's files may hold the values of args. */
static void add_generated_files(const json_t *plan, struct strv *paths)
{
    static const char *const always[] = { "/etc/hostname", "/etc/hosts", "/etc/resolv.conf", "~/workspace" };
    static const char *const of_host[] = { "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc/ld.so.cache" };
    TABLE_EACH(path, always)
        strv_add(paths, *path);
    if (json_get_bool(plan_workload(plan), "host"))
        TABLE_EACH(path, of_host)
            strv_add(paths, *path);
    JSON_EACH(file, hooks_of(plan, "files"))
        strv_add(paths, json_get_text(file, "path"));
    AUTO_JSON json_t *configs = binding_configs(plan, NULL);
    JSON_EACH(config, configs)
        strv_add(paths, json_get_text(json_object_get(json_object_get(config, "oauth"), "credentialFile"), "path"));
}

/* What other capabilities put there. Of a context file only a section is ours, and the next sandbox rewrites that. */
static int add_granted_files(const struct sandbox *sandbox, struct strv *paths, struct error *err)
{
    AUTO_JSON json_t *context = json_array(), *files = json_array();
    context_files(sandbox, context);
    JSON_EACH(file, context)
        if (!json_object_get(file, "begin"))
            json_array_append(files, file);
    int r = skills_files(sandbox, files, err);
    if (r >= 0)
        r = git_identity_files(sandbox, files, err);
    JSON_EACH(file, files)
        strv_add(paths, json_get_text(file, "path"));
    return MIN(r, 0);
}

static json_t *image_config(const json_t *plan)
{
    json_t *config = json_deep_copy(json_object_get(plan, "image"));
    AUTO_JSON json_t *label = json_pack("{s:{s:s}}", "Labels", TEMPLATE_HOST_LABEL, "true");
    if (json_get_bool(plan_workload(plan), "host"))
        json_object_update_recursive(config, label);
    return config;
}

/* Returns the stream on which the root then comes. */
static int request_root(const struct sandbox *sandbox, int control, struct error *err)
{
    AUTO_STRV struct strv omitted = { 0 };
    add_generated_files(sandbox->plan, &omitted);
    AUTO_JSON json_t *trust = NULL;
    int r = add_mixin_files(sandbox, &omitted, err) ?: add_granted_files(sandbox, &omitted, err);
    AUTO_CLOSE int dir = r < 0 ? r : sandbox_open_dir(sandbox, err);
    r = dir < 0 ? dir : trust_request(dir, &trust, err);
    if (r < 0)
        return r;

    json_t *request = json_pack("{s:s, s:s, s:s}", "op", "save", "ca", json_get_text(trust, "ca"), "user",
                                sandbox->settings.user.spec);
    AUTO_CLOSE int stream = control_ask_init(control, request, 0, err);
    if (stream < 0)
        return stream;
    /* If init is gone by now, the missing tree says so. */
    STRV_EACH(path, &omitted)
        frame_send(stream, FRAME_ARG, slice_of(path));
    frame_send(stream, FRAME_LEAVE, slice_of(""));
    return take_fd(&stream);
}

int snapshot_take(const struct sandbox *sandbox, int control, char **ret_digest, struct error *err)
{
    AUTO_JSON json_t *secrets = json_object(), *config = image_config(sandbox->plan);
    AUTO_CLOSE int store = dir_open(DIR_DATA, "images", err);
    int r = store < 0 ? store : disk_reserve_check(err);
    if (r == 0)
        r = credentials_exposed(sandbox, secrets, err);
    AUTO_CLOSE int stream = r < 0 ? r : request_root(sandbox, control, err);
    uint64_t room = disk_floor_spare(&(struct disk_floor){ 0 }, store);
    r = stream < 0 ? stream : template_capture(stream, config, secrets, room, ret_digest, err);
    return r < 0 ? error_wrap(err, r, "cannot save sandbox '%s'", sandbox->name) : 0;
}
