/*
 * A name may be a leaf on one side and a folder on another. So each name is merged twice, once as a leaf and once as a
 * folder, with the other kind counting as absent. It is a conflict if both then exist.
 */
#include "tree/merge.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "tree/changes.h"
#include "tree/objects.h"

enum {
    MAX_TEXT_BYTES = 32 << 20,
    MAX_FOLLOWED_RENAMES = 1000,
};

struct sides {
    const struct node *base, *host, *sandbox;
};

struct outcome {
    const struct node *result, *base;
};

struct merger {
    struct merge *merge;
    struct buf path;
    int failure;
};

static struct outcome unmerged(struct sides sides)
{
    return (struct outcome){ sides.host, sides.base };
}

static struct outcome conflict(struct merger *merger, struct sides sides, const char *why)
{
    json_array_append_new(merger->merge->conflicts,
                          json_pack("{s:o, s:s}", "path", path_as_json(merger->path.data, true), "why", why));
    return unmerged(sides);
}

/* Each bit comes from the side that has changed it. */
static uint16_t merge_modes(struct sides sides)
{
    unsigned changed = sides.base->mode ^ sides.sandbox->mode;
    return (uint16_t)((sides.host->mode & ~changed) | (sides.sandbox->mode & changed));
}

static char *key_of_text(const char *path, const struct hash *contents)
{
    AUTO_BUF struct buf both = { 0 };
    buf_add(&both, contents, sizeof *contents);
    buf_add_str(&both, path);
    struct hash key = hash_of(buf_slice(&both));
    struct object_name name = object_name_of(&key);
    return xstrdup(object_hex(&name));
}

/* Returns 1 if `result` has got the merged contents. */
static int merge_contents(const struct merger *merger, struct sides sides, struct node *result)
{
    const struct merge *merge = merger->merge;
    struct hash base = sides.base->hash;
    /* A merge that was cut short may have written this file already. What it merged is then the base. */
    AUTO_FREE char *host_key = key_of_text(merger->path.data, &sides.host->hash);
    hash_parse(json_get_str(merge->unfinished, host_key), &base);

    AUTO_BUF struct buf base_text = { 0 }, host_text = { 0 }, sandbox_text = { 0 }, merged = { 0 };
    int r = object_read(merge->objects, &base, MAX_TEXT_BYTES, &base_text);
    if (r == 0)
        r = object_read(merge->objects, &sides.host->hash, MAX_TEXT_BYTES, &host_text);
    if (r == 0)
        r = object_read(merge->objects, &sides.sandbox->hash, MAX_TEXT_BYTES, &sandbox_text);
    if (r < 0)
        return r == -EFBIG ? 0 : r;
    r = merge->merge_text(buf_slice(&base_text), buf_slice(&host_text), buf_slice(&sandbox_text), &merged);
    if (r <= 0)
        return r;
    r = object_put(merge->objects, buf_slice(&merged), &result->hash);
    if (r < 0)
        return r;
    result->size = merged.len;
    AUTO_FREE char *key = key_of_text(merger->path.data, &result->hash);
    struct object_name theirs = object_name_of(&sides.sandbox->hash);
    json_object_set_new(merge->merged_texts, key, json_string(object_hex(&theirs)));
    return 1;
}

/* A file that the sandbox has had a hand in is never set-id. It keeps the host's owner. */
static struct node *for_host(const struct node *contents, uint16_t mode, const struct node *host)
{
    struct node *node = tree_alloc(1, sizeof *node);
    *node = *contents;
    node->mode = mode & (uint16_t) ~(S_ISUID | S_ISGID);
    node->uid = host ? host->uid : 0;
    node->gid = host ? host->gid : 0;
    return node;
}

static bool is_plain_file(const struct node *node)
{
    return node->kind == NODE_FILE && !node->omitted;
}

static bool is_binary(const struct merger *merger, const struct node *file)
{
    AUTO_BUF struct buf contents = { 0 };
    int r = file->omitted ? -EFBIG : object_read(merger->merge->objects, &file->hash, MAX_TEXT_BYTES, &contents);
    return r == -EFBIG || memchr(buf_str(&contents), '\0', contents.len);
}

/* Both sides build, and what a build leaves must not keep the work from arriving. */
static struct outcome skip_build_product(struct merger *merger, struct sides sides)
{
    /* Python makes these again by itself. Any other, such as a database, may be work. */
    if (strstr(merger->path.data, "__pycache__/"))
        return (struct outcome){ sides.host, sides.sandbox };
    json_array_append_new(merger->merge->skipped, path_as_json(merger->path.data, true));
    return unmerged(sides);
}

static struct outcome merge_changed_leaves(struct merger *merger, struct sides sides)
{
    if (sides.sandbox && sides.sandbox->is_ignored && is_binary(merger, sides.sandbox))
        return skip_build_product(merger, sides);
    if (!sides.base)
        return conflict(merger, sides, "added on both sides");
    if (!sides.host)
        return conflict(merger, sides, "changed in the sandbox, and deleted on the host");
    if (!sides.sandbox)
        return conflict(merger, sides, "deleted in the sandbox, and changed on the host");
    if (sides.host->kind != sides.sandbox->kind || sides.host->kind != sides.base->kind)
        return conflict(merger, sides, "changed on both sides, and a link on one");

    bool host_kept_contents = node_same_contents(sides.base, sides.host);
    struct node *result = for_host(host_kept_contents ? sides.sandbox : sides.host, merge_modes(sides), sides.host);
    if (host_kept_contents || node_same_contents(sides.base, sides.sandbox) ||
        node_same_contents(sides.host, sides.sandbox))
        return (struct outcome){ result, sides.sandbox };

    bool are_plain = is_plain_file(sides.base) && is_plain_file(sides.host) && is_plain_file(sides.sandbox);
    int r = are_plain ? merge_contents(merger, sides, result) : 0;
    if (r < 0)
        merger->failure = r;
    return r > 0 ? (struct outcome){ result, sides.sandbox } : conflict(merger, sides, "changed on both sides");
}

static bool is_same_but_for_set_id(const struct node *a, const struct node *b)
{
    if (!a || !b)
        return a == b;
    return node_same_contents(a, b) && ((a->mode ^ b->mode) & ~(S_ISUID | S_ISGID)) == 0;
}

static struct outcome merge_leaves(struct merger *merger, struct sides sides)
{
    if (node_same(sides.base, sides.sandbox))
        return unmerged(sides);
    if (is_same_but_for_set_id(sides.host, sides.sandbox))
        return (struct outcome){ sides.host, sides.sandbox };
    if (merger->merge->held && held_matches(merger->merge->held, merger->path.data))
        return unmerged(sides);
    if (node_is_omitted(sides.host) || (sides.sandbox && sides.sandbox->omitted == OMITTED_UNREADABLE))
        return conflict(merger, sides, "cannot be read");
    if (!is_same_but_for_set_id(sides.base, sides.host))
        return merge_changed_leaves(merger, sides);
    return (struct outcome){ sides.sandbox ? for_host(sides.sandbox, sides.sandbox->mode, sides.host) : NULL,
                             sides.sandbox };
}

static struct outcome merge_name(struct merger *merger, struct sides sides, enum selection selection);

/* `model` is the folder as it should be if nothing lay in it, or null. It has to exist for what does lie in it. */
static const struct node *make_folder(const struct node *model, struct sides sides, const struct buf *children)
{
    size_t count = children->len / sizeof(const struct node *);
    if (!model && count == 0)
        return NULL;
    model = model ?: sides.host ?: sides.sandbox ?: sides.base;
    return node_new_folder(model, (const struct node *const *)(const void *)children->data, count);
}

/* The folders themselves, without what lies in them. */
static struct outcome merge_empty_folders(struct sides sides)
{
    if (!sides.base)
        return (struct outcome){ sides.host ?: sides.sandbox, sides.sandbox };
    if (!sides.host || !sides.sandbox)
        return (struct outcome){ NULL, sides.sandbox };
    struct node *result = tree_alloc(1, sizeof *result);
    *result = *sides.host;
    result->mode = merge_modes(sides);
    return (struct outcome){ result, sides.sandbox };
}

static struct outcome merge_folders(struct merger *merger, struct sides sides, enum selection selection)
{
    if (node_same(sides.base, sides.sandbox) || node_is_omitted(sides.base) || node_is_omitted(sides.sandbox))
        return unmerged(sides);
    if (node_is_omitted(sides.host))
        return conflict(merger, sides, "cannot be read");

    AUTO_BUF struct buf results = { 0 }, bases = { 0 };
    for (struct side_by_side walk = { { sides.base, sides.host, sides.sandbox } }; side_by_side_next(&walk);) {
        struct sides child = { walk.children[0], walk.children[1], walk.children[2] };
        struct outcome outcome = unmerged(child);
        if (!name_is_dot_git(walk.name) && !node_same(child.base, child.sandbox)) {
            size_t above = path_enter(&merger->path, walk.name);
            outcome =
                merge_name(merger, child,
                           selection == SELECTED ? SELECTED : paths_select(merger->merge->paths, merger->path.data));
            path_leave(&merger->path, above);
        }
        if (outcome.result)
            buf_add(&results, (const void *)&outcome.result, sizeof(const struct node *));
        if (outcome.base)
            buf_add(&bases, (const void *)&outcome.base, sizeof(const struct node *));
    }
    bool is_merged = selection == SELECTED && merger->path.len > 0;
    struct outcome own = is_merged ? merge_empty_folders(sides) : unmerged(sides);
    /* A new folder whose files are all held back waits with them. */
    if (!sides.base && !sides.host && sides.sandbox && sides.sandbox->child_count > 0 && results.len == 0 &&
        !node_child(sides.sandbox, ".git"))
        own = unmerged(sides);
    return (struct outcome){ make_folder(own.result, sides, &results), make_folder(own.base, sides, &bases) };
}

static struct outcome merge_name(struct merger *merger, struct sides sides, enum selection selection)
{
    if (selection == SELECTED_NOT)
        return unmerged(sides);
    struct sides leaves = { node_as_leaf(sides.base), node_as_leaf(sides.host), node_as_leaf(sides.sandbox) };
    struct sides folders = { node_as_folder(sides.base), node_as_folder(sides.host), node_as_folder(sides.sandbox) };
    /* A leaf on the way to a selected path has to make room for it. */
    bool takes_leaf = selection == SELECTED || folders.sandbox;
    struct outcome leaf = takes_leaf ? merge_leaves(merger, leaves) : unmerged(leaves);
    struct outcome folder = merge_folders(merger, folders, selection);
    if (leaf.result && folder.result)
        return conflict(merger, sides, "a folder on one side, and a file on the other");
    return (struct outcome){ folder.result ?: leaf.result, folder.base ?: leaf.base };
}

static bool is_free(const struct node *top, const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    for (char *rest = copy, *name; node_is_folder(top) && !top->omitted && (name = strsep(&rest, "/"));)
        top = node_child(top, name);
    return !top;
}

static const struct node *with_rename(const struct node *top, const struct change *rename, const struct node *models)
{
    return tree_put(tree_put(top, rename->from, NULL, NULL), rename->path, node_at(top, rename->from), models);
}

/* Where `mover` has renamed a file that `*editor` has edited, the base and the editor get the new name too. */
static void follow_renames(const struct merge *merge, const struct node **base, const struct node *mover,
                           const struct node **editor)
{
    AUTO_CHANGES struct changes changes = { 0 };
    struct held_rules no_more = { 0 };
    changes_find(&(struct comparison){ *base, mover, merge->paths, merge->held ?: &no_more }, &changes);
    for (size_t i = 0, followed = 0; i < changes_count(&changes) && followed < MAX_FOLLOWED_RENAMES; i++) {
        const struct change *change = changes_at(&changes, i);
        const struct node *edited = change->from ? node_as_leaf(node_at(*editor, change->from)) : NULL;
        if (!edited || edited->omitted || node_same(edited, change->before) || change->is_held)
            continue;
        if (!is_free(*editor, change->path) || !is_free(*base, change->path))
            continue;
        *base = with_rename(*base, change, mover);
        *editor = with_rename(*editor, change, mover);
        followed++;
    }
}

/* The view never gets the host's renames, so in the new base each file goes back to the name that it has there. */
static const struct node *with_sandbox_names(const struct node *base, const struct node *renamed,
                                             const struct node *sandbox)
{
    AUTO_CHANGES struct changes changes = { 0 };
    struct strv everything = { 0 };
    struct held_rules nothing = { 0 };
    changes_find(&(struct comparison){ renamed, sandbox, &everything, &nothing }, &changes);
    for (size_t i = 0; i < changes_count(&changes); i++) {
        const struct change *change = changes_at(&changes, i);
        if (change->from)
            base = tree_put(base, change->from, NULL, NULL);
        base = tree_put(base, change->path, node_at(sandbox, change->path), sandbox);
    }
    return base;
}

int tree_merge(struct merge *merge)
{
    struct sides sides = { merge->base, merge->host, merge->sandbox };
    follow_renames(merge, &sides.base, sides.sandbox, &sides.host);
    follow_renames(merge, &sides.base, sides.host, &sides.sandbox);

    struct merger merger = { .merge = merge };
    buf_add_str(&merger.path, "");
    struct outcome outcome = merge_folders(&merger, sides, paths_select(merge->paths, ""));
    buf_free(&merger.path);
    merge->result = outcome.result;
    merge->new_base = with_sandbox_names(outcome.base, sides.sandbox, merge->sandbox);
    return merger.failure;
}

const struct node *tree_of_differences(const struct node *before, const struct node *after)
{
    const struct node *either = before ?: after;
    if (!either || node_same(before, after))
        return NULL;
    if (node_is_omitted(node_as_folder(before)) || node_is_omitted(node_as_folder(after)))
        return NULL;
    struct node *marker = tree_alloc(1, sizeof *marker);
    *marker = (struct node){ .name = either->name, .kind = NODE_FILE };
    if (node_as_leaf(before) || node_as_leaf(after))
        return marker;
    AUTO_BUF struct buf children = { 0 };
    for (struct side_by_side walk = { { before, after } }; side_by_side_next(&walk);) {
        const struct node *child =
            name_is_dot_git(walk.name) ? NULL : tree_of_differences(walk.children[0], walk.children[1]);
        if (child)
            buf_add(&children, (const void *)&child, sizeof(const struct node *));
    }
    return node_new_folder(marker, (const struct node *const *)(const void *)children.data,
                           children.len / sizeof(const struct node *));
}
