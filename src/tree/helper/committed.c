/* What an apply needs to know about the files in commits. Both lists come through the descriptor "text". */
#include "tree/helper/committed.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "tree/helper/operations.h"
#include "tree/helper/trees.h"
#include "tree/objects.h"

enum {
    MAX_SIGNS = 2000,
};

static int read_list(const struct session *session, struct buf *list, struct error *err)
{
    int r = lseek(session->text, 0, SEEK_SET) < 0 ? negative_errno() : read_all(session->text, SIZE_MAX / 2, list);
    return r < 0 ? error_code(err, r, "cannot read the list of committed files") : 0;
}

/* `*top` gets the names on these paths by which git would take a folder for a repository. */
static int add_signs_of_git(struct slice list, const struct node **top, struct error *err)
{
    static const struct node empty = { .name = "", .kind = NODE_FOLDER };
    size_t count = 0;
    for (struct slice path; slice_take_field(&list, '\0', &path);) {
        for (struct slice rest = path, name; slice_take_field(&rest, '/', &name);) {
            if (!slice_is(name, "HEAD") && !slice_is(name, "commondir") && !slice_is(name, "objects") &&
                !slice_is(name, "refs"))
                continue;
            AUTO_FREE char *sign = xstrndup(path.data, (size_t)(name.data - path.data) + name.len);
            if (node_at(*top, sign))
                continue;
            if (++count > MAX_SIGNS)
                return error_set(err, -E2BIG, "the commits have over %d names such as HEAD and refs", MAX_SIGNS);
            *top = tree_put(*top, sign, &empty, NULL);
        }
    }
    return 0;
}

int operation_find_held(struct session *session, struct error *err)
{
    AUTO_BUF struct buf list = { 0 };
    int r = read_list(session, &list, err);
    if (r < 0)
        return r;
    struct reading host = { 0 };
    r = trees_read(session, &host, err);
    if (r < 0)
        return r;
    const struct node *committed = node_new_folder(host.top, NULL, 0);
    r = add_signs_of_git(buf_slice(&list), &committed, err);
    if (r < 0)
        return r;
    struct held_rules rules = { .trees = { host.top, committed } };
    trees_find_held(session, host.top, &rules);
    json_t *answers = json_array();
    for (struct slice rest = buf_slice(&list), field; slice_take_field(&rest, '\0', &field);) {
        AUTO_FREE char *path = slice_dup(field);
        json_array_append_new(answers, json_boolean(held_matches(&rules, path)));
    }
    json_object_set_new(session->result, "held", answers);
    strv_free(&rules.paths);
    return 0;
}

static bool has_contents(const struct node *leaf, const char *hex)
{
    struct hash hash;
    return !leaf->omitted && hash_parse(hex, &hash) && hash_equal(&hash, &leaf->hash);
}

/* Without room in the store the base stays, and with it the conflict. */
static const struct node *with_text(int objects, const struct node *base, const struct node *view, const char *text)
{
    struct node *node = tree_alloc(1, sizeof *node);
    *node = *view;
    node->size = strlen(text);
    if (base && base->kind == NODE_FILE)
        node->mode = base->mode;
    bool fits = view->kind == NODE_FILE && !view->omitted && !node_is_folder(base);
    return fits && object_put(objects, slice_of(text), &node->hash) >= 0 ? node : base;
}

static const struct node *settle(int objects, const json_t *files, const struct node *base, const struct node *view,
                                 struct buf *path)
{
    if (node_same(base, view))
        return base;
    const char *value = json_get_str(files, buf_str(path));
    if (value && *value == '+' && node_as_leaf(view))
        return with_text(objects, base, view, value + 1);
    if (value && node_as_leaf(view))
        return has_contents(view, value) ? view : base;
    if (streq(value, ""))
        base = node_as_folder(base);
    view = node_as_folder(view);
    if (node_as_leaf(base) || node_is_omitted(base) || node_is_omitted(view))
        return base;

    AUTO_BUF struct buf children = { 0 };
    for (struct side_by_side walk = { { base, view } }; side_by_side_next(&walk);) {
        size_t above = path_enter(path, walk.name);
        const struct node *child = walk.children[0];
        if (!name_is_dot_git(walk.name))
            child = settle(objects, files, child, walk.children[1], path);
        path_leave(path, above);
        if (child)
            buf_add(&children, (const void *)&child, sizeof(const struct node *));
    }
    /* A folder comes with its first file, and goes with its last. */
    if (children.len == 0 && (!base || (!view && base->child_count > 0)))
        return NULL;
    return node_new_folder(base ?: view, (const struct node *const *)(const void *)children.data,
                           children.len / sizeof(const struct node *));
}

int committed_settle(const struct session *session, const struct node *view, const struct node **base,
                     struct error *err)
{
    if (session->text < 0)
        return 0;
    AUTO_BUF struct buf list = { 0 }, path = { 0 };
    int r = read_list(session, &list, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *files = json_object();
    for (struct slice rest = buf_slice(&list), name, value;
         slice_take_field(&rest, '\0', &name) && slice_take_field(&rest, '\0', &value);) {
        AUTO_FREE char *key = slice_dup(name);
        json_object_set_new_nocheck(files, key, json_stringn_nocheck(value.data, value.len));
    }
    *base = settle(session->objects, files, *base, view, &path);
    return 0;
}
