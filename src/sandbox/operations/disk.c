/* What kitbox takes of the disk, and freeing what nothing uses. */
#include "caps/skills.h"
#include "caps/storage.h"
#include "image/closure.h"
#include "image/prune.h"
#include "image/store.h"
#include "sandbox/checkpoint/space.h"
#include "sandbox/fork/layers.h"
#include "sandbox/kitbox.h"
#include "sandbox/sweep.h"
#include "sandbox/usage.h"
#include "store/paths.h"
#include "workspace/checkpoint_store.h"

static int add_sum(json_t *rows, const char *kind, const char *name, const struct strv *paths, struct error *err)
{
    uint64_t bytes = 0;
    int r = usage_measure(paths, &bytes, err);
    json_array_append_new(rows, json_pack("{s:s, s:s*, s:I}", "kind", kind, "name", name, "bytes", (json_int_t)bytes));
    return r;
}

static int add_usage(json_t *rows, const char *kind, const char *name, const char *path, struct error *err)
{
    AUTO_STRV struct strv paths = { 0 };
    strv_add(&paths, path);
    return add_sum(rows, kind, name, &paths, err);
}

/* A frozen layer counts for a sandbox if it would go with that one. */
static int add_sandboxes(json_t *rows, struct error *err)
{
    AUTO_JSON json_t *layers = NULL;
    int r = layers_list_by_user(&layers, err);
    if (r < 0)
        return r;
    AUTO_STRV struct strv names = { 0 }, ids = { 0 }, shared = { 0 };
    r = sandbox_list_names_and_ids(&names, &ids, err);
    for (size_t i = 0; r >= 0 && i < names.len; i++) {
        AUTO_STRV struct strv paths = { 0 };
        strv_add_owned(&paths, path_of_sandbox(ids.items[i]));
        json_to_strv(json_object_get(layers, ids.items[i]), &paths);
        r = add_sum(rows, "sandbox", names.items[i], &paths, err);
    }
    json_to_strv(json_object_get(layers, ""), &shared);
    return r < 0 || shared.len == 0 ? r : add_sum(rows, "shared by forks", NULL, &shared, err);
}

static int add_volumes(json_t *rows, struct error *err)
{
    AUTO_JSON json_t *volumes = NULL;
    int r = storage_list(&volumes, err);
    if (r < 0)
        return r;
    JSON_EACH(volume, volumes) {
        if (!json_get_str(volume, "folder"))
            continue;
        AUTO_FREE char *name = xasprintf("%s:%s", json_get_text(volume, "owner"), json_get_text(volume, "path"));
        AUTO_FREE char *path = path_of_volume(json_get_text(volume, "id"));
        r = add_usage(rows, json_get_text(volume, "kind"), name, path, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_checkpoints(json_t *rows, struct error *err)
{
    AUTO_JSON json_t *stores = checkpoint_stores_list();
    JSON_EACH(store, stores) {
        int r = add_usage(rows, "checkpoints", json_get_str(store, "path"), json_get_text(store, "name"), err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Their blobs are counted here, once each, and no longer under `images`. */
static void add_unpushed(json_t *rows, json_t *images)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_JSON json_t *unpushed = store_list_references(TAGGED_ORIGIN), *counted = json_object();
    JSON_EACH_KEY(name, digest, unpushed) {
        AUTO_JSON json_t *blobs = json_array();
        closure_list(json_string_value(digest), blobs, &ignored);
        json_int_t bytes = 0;
        JSON_EACH(blob, blobs) {
            bytes += json_object_get(counted, json_get_text(blob, "digest")) ? 0 : json_get_int(blob, "size");
            json_object_set_new(counted, json_get_text(blob, "digest"), json_true());
        }
        json_array_append_new(rows, json_pack("{s:s, s:s, s:I}", "kind", "built", "name", name, "bytes", bytes));
        json_object_set_new(images, "bytes", json_integer(MAX(json_get_int(images, "bytes") - bytes, 0)));
    }
}

static int add_all(json_t *rows, struct error *err)
{
    int r = add_sandboxes(rows, err);
    if (r < 0)
        return r;
    r = add_volumes(rows, err);
    if (r < 0)
        return r;
    r = add_checkpoints(rows, err);
    if (r < 0)
        return r;
    r = add_usage(rows, "images", NULL, STORE_FOLDER, err);
    if (r < 0)
        return r;
    add_unpushed(rows, json_array_get(rows, json_array_size(rows) - 1));
    r = add_usage(rows, "pushed Kits", NULL, KIT_REGISTRY_FOLDER, err);
    if (r < 0)
        return r;
    AUTO_FREE char *skills = skills_store(NULL);
    return add_usage(rows, "skills", NULL, skills, err);
}

static int measure_unused(bool with_unpushed, struct strv *unused, uint64_t *ret_bytes, struct error *err)
{
    int r = usage_find_unused(with_unpushed, unused, err);
    return r < 0 ? r : usage_measure(unused, ret_bytes, err);
}

int kitbox_disk_usage(json_t **ret, struct error *err)
{
    int r = store_hold(err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *rows = json_array();
    r = add_all(rows, err);
    if (r < 0)
        return r;
    AUTO_STRV struct strv unused = { 0 };
    uint64_t reclaimable = 0;
    r = measure_unused(false, &unused, &reclaimable, err);
    if (r < 0)
        return r;
    r = checkpoints_prune(true, &reclaimable, err);
    if (r < 0)
        return r;
    *ret = json_pack("{s:O, s:I}", "usage", rows, "reclaimable", (json_int_t)reclaimable);
    return 0;
}

int kitbox_prune(const struct prune_request *request, uint64_t *ret_bytes, struct error *err)
{
    if (!request->dry_run)
        sweep_now();
    int r = request->dry_run ? store_hold(err) : store_hold_alone(err);
    if (r < 0)
        return r;
    AUTO_STRV struct strv unused = { 0 };
    r = measure_unused(request->all, &unused, ret_bytes, err);
    if (r < 0)
        return r;
    r = request->dry_run ? 0 : prune_remove(&unused, err);
    if (r < 0)
        return r;
    store_release();
    return checkpoints_prune(request->dry_run, ret_bytes, err);
}
