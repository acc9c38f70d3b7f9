/* The tree of a layer while it is being written, and its inventory. No I/O. */
#pragma once

#include <time.h>

#include "base/error.h"
#include "image/inventory.h"

enum {
    LAYER_MAX_ENTRIES = 1000000,
    LAYER_MAX_NAME_BYTES = 128 << 20,
    LAYER_MAX_DEPTH = 256,
    LAYER_MAX_PATH = 4095,
};

struct attributes {
    uint16_t mode, uid, gid;
    struct timespec mtime;
};

struct node {
    char *path;       /* as in an inventory */
    const char *name; /* the end of `path` */
    char *target;
    struct node *parent;
    void *children; /* a tsearch() tree */
    unsigned depth;
    enum entry_kind kind;
    uint8_t flags;
    struct attributes attributes;
};

struct tree {
    struct node *top;
    size_t entries, name_bytes; /* of all nodes ever added */
};

void tree_init(struct tree *tree);
void tree_free(struct tree *tree);

struct node *tree_child(const struct node *parent, const char *name);
/* `parent` has no child of that name yet. `target` may be null. */
int tree_add(struct tree *tree, struct node *parent, const char *name, enum entry_kind kind, const char *target,
             struct node **ret, struct error *err);
/* Frees `node` with everything inside it. */
void tree_remove(struct node *node);

/* Calls `visit` for every folder, contents first, until it fails. */
int tree_visit_folders(const struct tree *tree, int (*visit)(void *context, const struct node *), void *context);
void tree_write_inventory(const struct tree *tree, struct buf *out);

/* An archive's name in an inventory's form. Fails for one that climbs out of the layer. */
int tree_clean_path(const char *name, char **ret, struct error *err);
