/*
 * Two Kits may share folders and nothing else (SPEC-v3 §9.5). What a Kit shows through its own layers is its
 * own, and no layer of a Kit above it may replace or delete any of that. Only folders that both Kits have are
 * entered, so the check costs a few searches however large the Kits are, and needs no cache.
 */
#include <limits.h>

#include "base/alloc.h"
#include "image/view.h"

/* Something that the view shows inside the folder `path`. */
static struct view_hit find_content(const struct view *view, const char *path)
{
    for (size_t layer = 0; layer < view->count; layer++) {
        const struct inventory *inventory = &view->layers[layer].inventory;
        bool hidden;
        const struct inventory_entry *folder = inventory_find(inventory, path, &hidden);
        if (!folder)
            continue;
        size_t index = (size_t)(folder - inventory->entries), end = inventory_skip(inventory, index);
        for (size_t child = index + 1; child < end; child = inventory_skip(inventory, child)) {
            struct view_hit hit =
                view_find(view, view->count, inventory_string(inventory, inventory->entries[child].path));
            if (hit.entry)
                return hit;
        }
    }
    return (struct view_hit){ 0 };
}

static int refuse(const json_t *upper, const json_t *lower, const char *verb, const char *path, const char *hint,
                  struct error *err)
{
    return error_refuse(err, "file collision: %s %s %s, which %s ships; %s", json_get_text(upper, "ref"), verb, path,
                        json_get_text(lower, "ref"),
                        hint ?: "Kits may share only folders, so drop or rebuild one of the two");
}

static int refuse_over_link(const json_t *upper, const json_t *lower, const char *path, const char *target,
                            struct error *err)
{
    AUTO_FREE char *hint = xasprintf("that would hide a link, so put the files in the link's target, %s", target);
    return refuse(upper, lower, "replaces", path, hint, err);
}

static int check_layer(const struct inventory *layer, const json_t *upper, const struct view *view, const json_t *lower,
                       struct error *err)
{
    for (size_t i = 0; i < layer->count;) {
        const struct inventory_entry *entry = &layer->entries[i];
        const char *path = inventory_string(layer, entry->path);
        struct view_hit below = view_find(view, view->count, path);
        i = below.entry ? i + 1 : inventory_skip(layer, i);
        if (!below.entry)
            continue;

        if (entry->kind == ENTRY_WHITEOUT)
            return refuse(upper, lower, "deletes", path, NULL, err);
        if (entry->kind == ENTRY_FOLDER && below.entry->kind == ENTRY_SYMLINK)
            return refuse_over_link(upper, lower, path, view_target(view, below), err);
        if (entry->kind != ENTRY_FOLDER || below.entry->kind != ENTRY_FOLDER)
            return refuse(upper, lower, "replaces", path, NULL, err);
        if (entry->flags & ENTRY_OPAQUE) {
            struct view_hit content = find_content(view, path);
            if (content.entry)
                return refuse(upper, lower, "deletes", view_path(view, content), NULL, err);
        }
    }
    return 0;
}

/* `host` has no layers, but none of its programs would start without these links into /usr. */
static int check_host_links(const struct view *view, const json_t *upper, const json_t *host, struct error *err)
{
    static const char *const links[] = { "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32" };
    TABLE_EACH(path, links) {
        char target[PATH_MAX] = "";
        bool touched = false;
        for (size_t i = 0; i < view->count && !touched; i++) {
            bool hidden;
            touched = inventory_find(&view->layers[i].inventory, *path, &hidden) || hidden;
        }
        if (touched && readlink(*path, target, sizeof target - 1) > 0)
            return refuse_over_link(upper, host, *path, target, err);
    }
    return 0;
}

int image_check_collisions(const json_t *kits, const struct idmap *map, struct error *err)
{
    const json_t *host = NULL;
    JSON_EACH(kit, kits)
        if (json_get_bool(kit, "host"))
            host = kit;
    AUTO_JSON json_t *ordered = kits_in_layer_order(kits);
    size_t count = json_array_size(ordered);
    if (count < (host ? 1 : 2))
        return 0;

    struct view *views = xcalloc(count, sizeof *views);
    int r = 0;
    for (size_t upper = 0; r == 0 && upper < count; upper++) {
        const json_t *kit = json_array_get(ordered, upper);
        r = view_add(&views[upper], json_object_get(kit, "layers"), map, err);
        if (r == 0 && host)
            r = check_host_links(&views[upper], kit, host, err);
        for (size_t lower = 0; lower < upper; lower++)
            for (size_t i = 0; r == 0 && i < views[upper].count; i++)
                r = check_layer(&views[upper].layers[i].inventory, kit, &views[lower], json_array_get(ordered, lower),
                                err);
    }
    for (size_t i = 0; i < count; i++)
        view_free(&views[i]);
    free(views);
    return r;
}
