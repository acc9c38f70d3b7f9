#include "tree/helper/undo_left_out.h"

#include "base/alloc.h"

enum {
    MAX_LISTED = 100
};

struct search {
    json_t *missing; /* {kind and inode: path} */
    json_t *lost, *moved;
    struct buf path;
    const struct node *have, *want;
};

static char *key_of(const struct node *node)
{
    return xasprintf("%u %ju", node->kind, (uintmax_t)node->inode);
}

static void find_lost(struct search *search, const struct node *have, const struct node *want)
{
    NODE_EACH(wanted, want)
    {
        const struct node *present = node_child(have, wanted->name);
        if (node_is_folder(wanted) ? !wanted->omitted && node_same(present, wanted) : !wanted->omitted)
            continue;
        size_t above = path_enter(&search->path, wanted->name);
        if (!wanted->omitted) {
            find_lost(search, present, wanted);
        } else if (!present || present->kind != wanted->kind ||
                   (wanted->kind != NODE_FOLDER && !node_same_contents(present, wanted))) {
            AUTO_FREE char *key = key_of(wanted);
            json_object_set_new(search->missing, key, path_as_json(search->path.data, true));
        }
        path_leave(&search->path, above);
    }
}

static void keep_moved(struct search *search, const struct node *have, const struct node *want)
{
    NODE_EACH(present, have)
    {
        const struct node *wanted = node_child(want, present->name);
        if (node_same(present, wanted) || node_is_omitted(wanted))
            continue;
        size_t above = path_enter(&search->path, present->name);
        AUTO_FREE char *key = key_of(present);
        json_t *from = wanted ? NULL : json_object_get(search->missing, key);
        if (from) {
            json_array_append_new(search->moved,
                                  json_pack("{s:o, s:O}", "path", path_as_json(search->path.data, true), "from", from));
            search->want = tree_put(search->want, search->path.data, present, search->have);
            json_object_del(search->missing, key);
        } else {
            keep_moved(search, present, wanted);
        }
        path_leave(&search->path, above);
    }
}

const struct node *undo_keep_left_out(struct session *session, const struct node *have, const struct node *want)
{
    struct search search = { json_object(), json_array(), json_array(), .have = have, .want = want };
    find_lost(&search, have, want);
    if (json_object_size(search.missing) > 0)
        keep_moved(&search, have, want);
    JSON_EACH_KEY(key, path, search.missing)
        if (json_array_size(search.lost) < MAX_LISTED)
            json_array_append(search.lost, path);
    json_object_set_new(session->result, "lost", search.lost);
    json_object_set_new(session->result, "moved", search.moved);
    json_decref(search.missing);
    buf_free(&search.path);
    return search.want;
}
