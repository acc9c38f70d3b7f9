/* A stack of unpacked layers as overlayfs would show it, answered from their inventories. */
#pragma once

#include "image/image.h"
#include "image/inventory.h"

struct view_layer {
    char *folder; /* in the store */
    struct slice mapping;
    struct inventory inventory;
};

struct view {
    struct view_layer *layers; /* lowest first */
    size_t count;
};

void view_free(struct view *view);
#define AUTO_VIEW CLEANUP(view_free)

/* Puts `layers`, as in struct image, on top. */
int view_add(struct view *view, const json_t *layers, const struct idmap *map, struct error *err);

struct view_hit {
    const struct inventory_entry *entry; /* null when nothing is there */
    size_t layer;
};

/* What the lowest `height` layers show at `path`, which has an inventory's form. Follows no link. */
struct view_hit view_find(const struct view *view, size_t height, const char *path);
/* For a hard link to a lower layer, the file behind it, if any. Any other hit comes back as it is. */
struct view_hit view_follow_hard_link(const struct view *view, struct view_hit hit);
/* Walks `path` as the kernel would, with the top of the view as "/". Returns -EISDIR, and no hit, for a folder. */
int view_resolve(const struct view *view, const char *path, struct view_hit *ret);
/* The entry that gives a folder its owner and mode. */
const struct inventory_entry *view_stated_folder(const struct view *view, struct view_hit hit);
const char *view_path(const struct view *view, struct view_hit hit) __attribute__((returns_nonnull));
const char *view_target(const struct view *view, struct view_hit hit) __attribute__((returns_nonnull));

/* The Kits that have layers, as these are stacked: the workload, then the others in composition order. */
json_t *kits_in_layer_order(const json_t *kits);
