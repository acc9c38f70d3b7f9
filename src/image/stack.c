/*
 * A layer is unpacked once and then lands on any base, so it cannot know two things: the owner and mode of a
 * folder that its archive only implies, and the file behind a hard link to a lower layer. Where a stack has
 * either, a small patch layer on top supplies them. Builders write neither, so most stacks have no patch.
 */
#include "base/alloc.h"
#include "base/fs.h"
#include "base/process.h"
#include "image/store.h"
#include "image/view.h"
#include "image/writer.h"

struct patch {
    const struct view *view;
    const struct idmap *map;
    struct strv paths; /* sorted, so each folder comes before its contents */
    int files;
    int *sources; /* the LAYER_FILES of each layer */
};

static bool needs_patch(const struct view *view, struct view_hit hit)
{
    const struct inventory_entry *entry = hit.entry;
    if (entry->kind != ENTRY_HARD_LINK && !(entry->flags & ENTRY_IMPLICIT))
        return false;
    if (view_find(view, view->count, view_path(view, hit)).entry != entry)
        return false;
    const struct inventory_entry *stated = view_stated_folder(view, hit);
    return entry->kind == ENTRY_HARD_LINK || stated->mode != entry->mode || stated->uid != entry->uid ||
           stated->gid != entry->gid;
}

static void find_patch_paths(const struct view *view, struct strv *paths)
{
    for (size_t layer = 0; layer < view->count; layer++) {
        const struct inventory *inventory = &view->layers[layer].inventory;
        for (size_t i = 1; inventory->leans && i < inventory->count; i++) {
            struct view_hit hit = { &inventory->entries[i], layer };
            if (!needs_patch(view, hit))
                continue;
            const char *path = view_path(view, hit);
            for (const char *end = path; *end;) {
                end = strchrnul(end + 1, '/');
                strv_add_owned(paths, xstrndup(path, (size_t)(end - path)));
            }
        }
    }
    strv_sort_unique(paths);
}

static int patch_path(const struct patch *patch, struct writer *writer, const char *path, struct error *err)
{
    const struct view *view = patch->view;
    struct view_hit hit = view_follow_hard_link(view, view_find(view, view->count, path));
    if (!hit.entry)
        return error_set(err, -ENOENT, "%s in the image is a hard link to a file that no layer holds", path);
    if (hit.entry->kind != ENTRY_FOLDER)
        return writer_link_from(writer, path, patch->sources[hit.layer], view_path(view, hit), err);

    const struct inventory_entry *stated = view_stated_folder(view, hit);
    struct layer_entry entry = {
        .path = path,
        .kind = ENTRY_FOLDER,
        .attributes = { .mode = stated->mode, .uid = stated->uid, .gid = stated->gid },
    };
    return writer_add(writer, &entry, err);
}

static int write_patch(void *context, struct error *err)
{
    const struct patch *patch = context;
    int r = idmap_enter(patch->map, err);
    if (r < 0)
        return r;
    AUTO_WRITER struct writer *writer = writer_new(patch->files, patch->map->kind != IDMAP_SINGLE);
    for (size_t i = 0; r == 0 && i < patch->paths.len; i++)
        r = patch_path(patch, writer, patch->paths.items[i], err);
    AUTO_BUF struct buf inventory = { 0 };
    return r < 0 ? r : writer_finish(writer, &inventory, err);
}

static int make_patch(struct patch *patch, const char *folder, struct error *err)
{
    AUTO_WORK struct store_work work = STORE_WORK_INIT;
    AUTO_CLOSE int files = -1;
    int r = store_layer_begin(folder, patch->map, &work, &files, err);
    if (r < 0)
        return r == -EEXIST ? 0 : r;

    const struct view *view = patch->view;
    AUTO_FREE int *sources = xcalloc(view->count, sizeof *sources);
    for (size_t i = 0; i < view->count; i++)
        sources[i] = store_open_in_folder(view->layers[i].folder, LAYER_FILES, O_PATH | O_DIRECTORY);
    patch->files = files;
    patch->sources = sources;
    r = run_forked(write_patch, patch, err);
    for (size_t i = 0; i < view->count; i++)
        close_fd(&sources[i]);
    patch->sources = NULL;
    return r < 0 ? r : store_layer_commit(&work, folder, err);
}

static int add_patch(const struct view *view, const struct idmap *map, struct strv *folders, struct error *err)
{
    AUTO_STRV struct strv paths = { 0 };
    find_patch_paths(view, &paths);
    if (paths.len == 0)
        return 0;

    AUTO_BUF struct buf identity = { 0 };
    buf_add_str(&identity, "patch");
    for (size_t i = 0; i < view->count; i++)
        buf_printf(&identity, " %s", view->layers[i].folder);
    AUTO_FREE char *folder = store_folder(buf_str(&identity), map);
    struct patch patch = { .view = view, .map = map, .paths = paths };
    int r = store_has_folder(folder) ? 0 : make_patch(&patch, folder, err);
    if (r == 0)
        strv_add_owned(folders, xasprintf("%s/" LAYER_FILES, folder));
    return r;
}

/* overlayfs refuses a folder that is named twice, and ignores the opaque mark on a layer's top folder. */
static bool is_superseded(const struct view *view, size_t layer)
{
    for (size_t above = layer + 1; above < view->count; above++)
        if (streq(view->layers[above].folder, view->layers[layer].folder) ||
            (view->layers[above].inventory.entries[0].flags & ENTRY_OPAQUE))
            return true;
    return false;
}

int image_stack(const json_t *kits, const struct idmap *map, struct strv *folders, struct error *err)
{
    AUTO_JSON json_t *ordered = kits_in_layer_order(kits);
    AUTO_VIEW struct view view = { 0 };
    JSON_EACH(kit, ordered) {
        int r = view_add(&view, json_object_get(kit, "layers"), map, err);
        if (r < 0)
            return r;
    }
    for (size_t i = 0; i < view.count; i++)
        if (!is_superseded(&view, i))
            strv_add_owned(folders, xasprintf("%s/" LAYER_FILES, view.layers[i].folder));
    return add_patch(&view, map, folders, err);
}
