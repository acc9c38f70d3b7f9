#include "image/view.h"

#include <sys/mman.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "image/store.h"

void view_free(struct view *view)
{
    for (size_t i = 0; i < view->count; i++) {
        struct view_layer *layer = &view->layers[i];
        free(layer->folder);
        if (layer->mapping.data)
            munmap((void *)layer->mapping.data, layer->mapping.len);
    }
    free(view->layers);
    *view = (struct view){ 0 };
}

static int map_inventory(struct view_layer *layer)
{
    AUTO_CLOSE int fd = store_open_in_folder(layer->folder, LAYER_INVENTORY, O_RDONLY);
    struct stat st;
    if (fd < 0)
        return fd;
    if (fstat(fd, &st) < 0)
        return negative_errno();
    void *bytes = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return negative_errno();
    layer->mapping = (struct slice){ bytes, (size_t)st.st_size };
    return inventory_parse(layer->mapping, &layer->inventory) ? 0 : -EBADMSG;
}

int view_add(struct view *view, const json_t *layers, const struct idmap *map, struct error *err)
{
    view->layers = xreallocarray(view->layers, view->count + json_array_size(layers) + 1, sizeof *view->layers);
    JSON_EACH(layer, layers) {
        struct view_layer *added = &view->layers[view->count++];
        *added = (struct view_layer){ .folder = store_layer_folder(layer, map) };
        int r = map_inventory(added);
        if (r < 0)
            return error_set(err, -EIO,
                             "the layer %s is missing or damaged (%s); remove %s from kitbox's data "
                             "folder and pull its image again",
                             json_get_text(layer, "digest"), strerror(-r), added->folder);
    }
    return 0;
}

struct view_hit view_find(const struct view *view, size_t height, const char *path)
{
    bool hidden = false;
    for (size_t layer = height; layer-- > 0 && !hidden;) {
        const struct inventory_entry *entry = inventory_find(&view->layers[layer].inventory, path, &hidden);
        if (entry)
            return (struct view_hit){ entry->kind == ENTRY_WHITEOUT ? NULL : entry, layer };
    }
    return (struct view_hit){ 0 };
}

struct view_hit view_follow_hard_link(const struct view *view, struct view_hit hit)
{
    while (hit.entry && hit.entry->kind == ENTRY_HARD_LINK) {
        hit = view_find(view, hit.layer, view_target(view, hit));
        if (hit.entry && hit.entry->kind == ENTRY_FOLDER)
            hit.entry = NULL;
    }
    return hit;
}

int view_resolve(const struct view *view, const char *path, struct view_hit *ret)
{
    AUTO_FREE char *pending = xstrdup(path);
    AUTO_FREE char *walked = xstrdup("");
    int links = 0;
    for (struct slice rest = slice_of(pending), name; slice_take_field(&rest, '/', &name);) {
        if (slice_is(name, "..") && *walked)
            *strrchr(walked, '/') = '\0';
        if (name.len == 0 || slice_is(name, ".") || slice_is(name, ".."))
            continue;

        AUTO_FREE char *next = xasprintf("%s/%.*s", walked, SLICE_ARGS(name));
        struct view_hit hit = view_follow_hard_link(view, view_find(view, view->count, next));
        if (!hit.entry)
            return -ENOENT;
        if (hit.entry->kind == ENTRY_FOLDER) {
            free(walked);
            walked = take_ptr(&next);
        } else if (hit.entry->kind == ENTRY_SYMLINK) {
            if (++links > LAYER_MAX_LINKS)
                return -ELOOP;
            const char *target = view_target(view, hit);
            if (target[0] == '/')
                walked[0] = '\0';
            char *expanded = xasprintf("%s/%.*s", target, SLICE_ARGS(rest));
            free(pending);
            pending = expanded;
            rest = slice_of(pending);
        } else {
            *ret = hit;
            return rest.len > 0 ? -ENOENT : 0;
        }
    }
    return -EISDIR;
}

const struct inventory_entry *view_stated_folder(const struct view *view, struct view_hit hit)
{
    while (hit.entry->flags & ENTRY_IMPLICIT) {
        struct view_hit below = view_find(view, hit.layer, view_path(view, hit));
        if (!below.entry || below.entry->kind != ENTRY_FOLDER)
            break;
        hit = below;
    }
    return hit.entry;
}

const char *view_path(const struct view *view, struct view_hit hit)
{
    return inventory_string(&view->layers[hit.layer].inventory, hit.entry->path);
}

const char *view_target(const struct view *view, struct view_hit hit)
{
    return inventory_string(&view->layers[hit.layer].inventory, hit.entry->target);
}

json_t *kits_in_layer_order(const json_t *kits)
{
    json_t *ordered = json_array();
    JSON_EACH(kit, kits)
        if (json_array_size(json_object_get(kit, "layers")) > 0)
            json_array_insert(ordered, streq(json_get_str(kit, "kind"), "workload") ? 0 : json_array_size(ordered),
                              kit);
    return ordered;
}
