#include "image/tree.h"

#include <search.h>

#include "base/alloc.h"

static int compare_nodes(const void *a, const void *b)
{
    return strcmp(((const struct node *)a)->name, ((const struct node *)b)->name);
}

static void free_node(void *pointer)
{
    struct node *node = pointer;
    tdestroy(node->children, free_node);
    free(node->path);
    free(node->target);
    free(node);
}

void tree_init(struct tree *tree)
{
    *tree = (struct tree){ .top = xmalloc(sizeof *tree->top) };
    *tree->top = (struct node){ .path = xstrdup(""), .name = "", .kind = ENTRY_FOLDER, .attributes.mode = 0755 };
}

void tree_free(struct tree *tree)
{
    if (tree->top)
        free_node(take_ptr(&tree->top));
}

struct node *tree_child(const struct node *parent, const char *name)
{
    struct node *const *found = tfind(&(struct node){ .name = name }, &parent->children, compare_nodes);
    return found ? *found : NULL;
}

int tree_add(struct tree *tree, struct node *parent, const char *name, enum entry_kind kind, const char *target,
             struct node **ret, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", parent->path, name);
    tree->name_bytes += strlen(path) + strlen(target ?: "");
    if (++tree->entries > LAYER_MAX_ENTRIES)
        return error_set(err, -E2BIG, "the layer passes the limit of %d entries", LAYER_MAX_ENTRIES);
    if (tree->name_bytes > LAYER_MAX_NAME_BYTES)
        return error_set(err, -E2BIG, "the layer passes the limit of %d MiB of names", LAYER_MAX_NAME_BYTES >> 20);
    if (parent->depth == LAYER_MAX_DEPTH || strlen(path) > LAYER_MAX_PATH)
        return error_set(err, -ENAMETOOLONG, "the path passes the limit of %d levels or %d bytes", LAYER_MAX_DEPTH,
                         LAYER_MAX_PATH);

    struct node *node = xmalloc(sizeof *node);
    *node = (struct node){
        .path = take_ptr(&path),
        .target = target ? xstrdup(target) : NULL,
        .parent = parent,
        .depth = parent->depth + 1,
        .kind = kind,
    };
    node->name = node->path + strlen(parent->path) + 1;
    if (!tsearch(node, &parent->children, compare_nodes))
        abort();
    *ret = node;
    return 0;
}

void tree_remove(struct node *node)
{
    tdelete(node, &node->parent->children, compare_nodes);
    free_node(node);
}

struct walk {
    void (*visit)(void *context, const struct node *);
    void *context;
};

static void walk_step(const void *slot, VISIT order, void *context)
{
    const struct walk *walk = context;
    if (order == postorder || order == leaf) /* which is how twalk() says "in order" */
        walk->visit(walk->context, *(const struct node *const *)slot);
}

static void each_child(const struct node *node, void (*visit)(void *, const struct node *), void *context)
{
    twalk_r(node->children, walk_step, &(struct walk){ visit, context });
}

struct folder_walk {
    int (*visit)(void *context, const struct node *);
    void *context;
    int result;
};

static void visit_folder(void *context, const struct node *node)
{
    struct folder_walk *walk = context;
    each_child(node, visit_folder, walk);
    if (walk->result == 0 && node->kind == ENTRY_FOLDER)
        walk->result = walk->visit(walk->context, node);
}

int tree_visit_folders(const struct tree *tree, int (*visit)(void *context, const struct node *), void *context)
{
    struct folder_walk walk = { visit, context };
    visit_folder(&walk, tree->top);
    return walk.result;
}

struct listing {
    struct inventory_entry *entries;
    size_t count;
    struct buf strings;
    bool sealed, leans;
};

static uint32_t add_string(struct buf *strings, const char *text)
{
    uint32_t offset = (uint32_t)strings->len;
    buf_add(strings, text, strlen(text) + 1);
    return offset;
}

static void list_node(void *context, const struct node *node)
{
    struct listing *listing = context;
    if (node->kind == ENTRY_DEVICE)
        return;
    bool was_sealed = listing->sealed;
    listing->sealed |= (node->flags & ENTRY_OPAQUE) != 0;
    listing->leans |= node->kind == ENTRY_HARD_LINK || (node->flags & ENTRY_IMPLICIT);

    struct inventory_entry *entry = &listing->entries[listing->count++];
    *entry = (struct inventory_entry){
        .path = add_string(&listing->strings, node->path),
        .mode = node->attributes.mode,
        .uid = node->attributes.uid,
        .gid = node->attributes.gid,
        .kind = (uint8_t)node->kind,
        .flags = node->flags | (listing->sealed ? ENTRY_SEALED : 0),
    };
    if (node->target)
        entry->target = add_string(&listing->strings, node->target);
    each_child(node, list_node, listing);
    entry->end = (uint32_t)listing->count;
    listing->sealed = was_sealed;
}

void tree_write_inventory(const struct tree *tree, struct buf *out)
{
    struct listing listing = { .entries = xcalloc(tree->entries + 1, sizeof *listing.entries) };
    list_node(&listing, tree->top);
    inventory_serialize(
        &(struct inventory){ listing.entries, listing.count, buf_slice(&listing.strings), listing.leans }, out);
    buf_free(&listing.strings);
    free(listing.entries);
}

int tree_clean_path(const char *name, char **ret, struct error *err)
{
    if (strlen(name) > LAYER_MAX_PATH)
        return error_set(err, -ENAMETOOLONG, "the path passes the limit of %d bytes", LAYER_MAX_PATH);
    AUTO_FREE char *clean = xmalloc(strlen(name) + 2);
    char *end = clean;
    for (struct slice rest = slice_of(name), part; slice_take_field(&rest, '/', &part);) {
        if (slice_is(part, "..")) {
            end = memrchr(clean, '/', (size_t)(end - clean));
            if (!end)
                return error_set(err, -EINVAL, "the path leads outside the layer");
        } else if (part.len > 0 && !slice_is(part, ".")) {
            *end = '/';
            end = mempcpy(end + 1, part.data, part.len);
        }
    }
    *end = '\0';
    *ret = take_ptr(&clean);
    return 0;
}
