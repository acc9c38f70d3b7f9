#include "tree/node.h"

#include <stdatomic.h>

#include "base/alloc.h"

struct block {
    struct block *next;
    max_align_t data[];
};

static _Atomic(struct block *) blocks;

void *tree_alloc(size_t count, size_t size)
{
    struct block *block = xcalloc(1, sizeof *block + count * size);
    block->next = atomic_exchange(&blocks, block);
    return block->data;
}

char *tree_keep_text(struct slice text)
{
    return memcpy(tree_alloc(text.len + 1, 1), text.data, text.len);
}

void tree_free_all(void)
{
    for (struct block *block = atomic_exchange(&blocks, NULL), *next; block; block = next) {
        next = block->next;
        free(block);
    }
}

static int compare_to_name(const void *name, const void *node)
{
    return strcmp(name, ((const struct node *)node)->name);
}

const struct node *node_child(const struct node *folder, const char *name)
{
    if (!folder || folder->child_count == 0)
        return NULL;
    return bsearch(name, folder->children, folder->child_count, sizeof *folder->children, compare_to_name);
}

const struct node *node_at(const struct node *top, const char *path)
{
    for (struct slice rest = slice_of(path), part; top && slice_take_field(&rest, '/', &part);) {
        AUTO_FREE char *name = slice_dup(part);
        top = node_child(top, name);
    }
    return top;
}

size_t tree_find_omission(const struct node *top, const char *path)
{
    for (struct slice rest = slice_of(path), part; top && slice_take_field(&rest, '/', &part);) {
        AUTO_FREE char *name = slice_dup(part);
        top = node_child(top, name);
        if (node_is_omitted(top))
            return (size_t)(part.data + part.len - path);
    }
    return 0;
}

bool node_same_contents(const struct node *a, const struct node *b)
{
    if (a->kind != b->kind || a->size != b->size)
        return false;
    if (a->omitted || b->omitted)
        return a->mtime_ns == b->mtime_ns;
    return hash_equal(&a->hash, &b->hash);
}

bool node_same(const struct node *a, const struct node *b)
{
    if (a == b || !a || !b)
        return a == b;
    if (a->kind != b->kind || a->mode != b->mode)
        return false;
    if (a->kind != NODE_FOLDER)
        return node_same_contents(a, b);
    if (a->omitted || b->omitted)
        return a->omitted && b->omitted;
    return a->has_hash && b->has_hash && hash_equal(&a->hash, &b->hash);
}

bool node_is_git_folder(const struct node *folder)
{
    if (!node_as_leaf(node_child(folder, "HEAD")))
        return false;
    return node_child(folder, "commondir") || (node_child(folder, "objects") && node_child(folder, "refs"));
}

bool name_is_dot_git(const char *name)
{
    return strcasecmp(name, ".git") == 0;
}

const struct node *node_new_folder(const struct node *model, const struct node *const *children, size_t count)
{
    struct node *folder = tree_alloc(count + 1, sizeof *folder);
    *folder = (struct node){ .name = model->name,
                             .children = folder + 1,
                             .mode = model->mode,
                             .kind = NODE_FOLDER,
                             .uid = model->uid,
                             .gid = model->gid };
    for (size_t i = 0; i < count; i++)
        if (children[i])
            folder->children[folder->child_count++] = *children[i];
    return folder;
}

static const struct node *with_child(const struct node *folder, const char *name, const struct node *node)
{
    struct node named = node ? *node : (struct node){ 0 };
    named.name = name;
    AUTO_FREE const struct node **children = xcalloc(folder->child_count + 1, sizeof(const struct node *));
    size_t count = 0;
    NODE_EACH(child, folder)
    if (strcmp(child->name, name) < 0)
        children[count++] = child;
    children[count++] = node ? &named : NULL;
    NODE_EACH(child, folder)
    if (strcmp(child->name, name) > 0)
        children[count++] = child;
    return node_new_folder(folder, children, count);
}

const struct node *tree_put(const struct node *top, const char *path, const struct node *node,
                            const struct node *models)
{
    if (!*path)
        return node;
    if (!node && !node_at(top, path))
        return top;
    if (!node_is_folder(top))
        top = node_new_folder(node_as_folder(models) ?: &(struct node){ .name = "", .mode = 0755 }, NULL, 0);
    size_t len = strcspn(path, "/");
    const char *name = tree_keep_text((struct slice){ path, len });
    const char *rest = path[len] ? path + len + 1 : "";
    return with_child(top, name, tree_put(node_child(top, name), rest, node, node_child(models, name)));
}

bool side_by_side_next(struct side_by_side *walk)
{
    walk->name = NULL;
    for (size_t i = 0; i < ARRAY_LEN(walk->folders); i++) {
        const struct node *folder = walk->folders[i];
        walk->children[i] = folder && walk->taken[i] < folder->child_count ? &folder->children[walk->taken[i]] : NULL;
        if (walk->children[i] && (!walk->name || strcmp(walk->children[i]->name, walk->name) < 0))
            walk->name = walk->children[i]->name;
    }
    for (size_t i = 0; i < ARRAY_LEN(walk->folders); i++) {
        if (walk->children[i] && streq(walk->children[i]->name, walk->name))
            walk->taken[i]++;
        else
            walk->children[i] = NULL;
    }
    return walk->name != NULL;
}

size_t path_enter(struct buf *path, const char *name)
{
    size_t before = path->len;
    if (before > 0)
        buf_add_char(path, '/');
    buf_add_str(path, name);
    return before;
}

void path_leave(struct buf *path, size_t len)
{
    path->len = len;
    if (path->data)
        path->data[len] = '\0';
}

/* The first of `paths` that is not less than `text`, or null. */
static const char *first_from(const struct strv *paths, const char *text)
{
    size_t low = 0, high = paths->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(paths->items[middle], text) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < paths->len ? paths->items[low] : NULL;
}

bool paths_name(const struct strv *paths, const char *path)
{
    return streq(first_from(paths, path), path);
}

enum selection paths_select(const struct strv *paths, const char *path)
{
    if (paths->len == 0 || paths_name(paths, ""))
        return SELECTED;
    if (!*path)
        return SELECTED_BELOW;
    AUTO_FREE char *folder = xasprintf("%s/", path);
    for (char *slash = folder; (slash = strchr(slash, '/')); slash++) {
        *slash = '\0';
        bool is_named = paths_name(paths, folder);
        *slash = '/';
        if (is_named)
            return SELECTED;
    }
    return after_prefix(first_from(paths, folder) ?: "", folder) ? SELECTED_BELOW : SELECTED_NOT;
}

static const struct node *select_below(const struct node *now, const struct node *then, const struct strv *paths,
                                       struct buf *path)
{
    enum selection selection = paths_select(paths, buf_str(path));
    if (selection != SELECTED_BELOW)
        return selection == SELECTED ? then : now;
    const struct node *have = node_as_folder(now), *want = node_as_folder(then);
    if (node_is_omitted(have) || node_is_omitted(want))
        return now;
    AUTO_BUF struct buf children = { 0 };
    for (struct side_by_side walk = { { have, want } }; side_by_side_next(&walk);) {
        size_t above = path_enter(path, walk.name);
        const struct node *child = select_below(walk.children[0], walk.children[1], paths, path);
        path_leave(path, above);
        if (child)
            buf_add(&children, (const void *)&child, sizeof(const struct node *));
    }
    const struct node *model = have ?: want;
    if (!model || (!have && children.len == 0))
        return now;
    return node_new_folder(model, (const struct node *const *)(const void *)children.data,
                           children.len / sizeof(const struct node *));
}

const struct node *tree_select(const struct node *now, const struct node *then, const struct strv *paths)
{
    AUTO_BUF struct buf path = { 0 };
    return select_below(now, then, paths, &path);
}
