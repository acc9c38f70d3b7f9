#include "sandbox/snapshot.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "caps/table.h"
#include "compose/plan.h"
#include "control/control.h"
#include "image/store.h"
#include "image/template.h"
#include "image/view.h"
#include "linux/disk_reserve.h"
#include "sandbox/layout.h"
#include "sandbox/trust.h"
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

/* What every sandbox writes for itself. */
static void add_generated_files(const json_t *plan, struct strv *paths)
{
    static const char *const always[] = { "/etc/hostname", "/etc/hosts", "/etc/resolv.conf", "~/workspace" };
    static const char *const of_host[] = { "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc/ld.so.cache" };
    TABLE_EACH(path, always)
        strv_add(paths, *path);
    if (json_get_bool(plan_workload(plan), "host"))
        TABLE_EACH(path, of_host)
            strv_add(paths, *path);
}

/*
 * What the capabilities put there, which may hold the values of args. Of a file with a section only that part is ours, and
 * the next sandbox rewrites it.
 */
static void add_granted_files(const struct setup *setup, struct strv *paths)
{
    const json_t *const lists[] = { setup->early_files, setup->install_files, setup->files };
    TABLE_EACH(files, lists)
        JSON_EACH(file, *files)
            if (!json_object_get(file, "begin"))
                strv_add(paths, json_get_text(file, "path"));
    STRV_EACH(path, &setup->unsaved)
        strv_add(paths, path);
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
static int request_root(const struct sandbox *sandbox, const struct setup *setup, int control, struct error *err)
{
    AUTO_STRV struct strv omitted = { 0 };
    add_generated_files(sandbox->plan, &omitted);
    add_granted_files(setup, &omitted);
    int r = add_mixin_files(sandbox, &omitted, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int dir = sandbox_open_dir(sandbox, err);
    if (dir < 0)
        return dir;
    AUTO_JSON json_t *trust = NULL;
    r = trust_request(dir, &trust, err);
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

static int capture(const struct sandbox *sandbox, int control, char **ret_digest, struct error *err)
{
    AUTO_CLOSE int store = dir_open(DIR_DATA, IMAGES_FOLDER, err);
    if (store < 0)
        return store;
    int r = disk_reserve_check(err);
    if (r < 0)
        return r;
    /* Grants that are withheld now have still left their files in the root, and an agent may have copied their secrets. */
    struct sandbox in_full = sandbox_in_full(sandbox);
    AUTO_SETUP struct setup setup = { 0 };
    r = caps_setup(&in_full, "runtime", SETUP_EARLY_FILES | SETUP_HOOKS | SETUP_FILES | SETUP_SAVE, &setup, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int stream = request_root(sandbox, &setup, control, err);
    if (stream < 0)
        return stream;
    AUTO_JSON json_t *config = image_config(sandbox->plan);
    uint64_t room = disk_floor_spare(&(struct disk_floor){ 0 }, store);
    return template_capture(stream, config, setup.secrets, room, ret_digest, err);
}

int snapshot_take(const struct sandbox *sandbox, int control, char **ret_digest, struct error *err)
{
    int r = capture(sandbox, control, ret_digest, err);
    return r < 0 ? error_wrap(err, r, "cannot save sandbox '%s'", sandbox->name) : 0;
}
