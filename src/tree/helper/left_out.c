#include "tree/helper/left_out.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "tree/records.h"

static bool is_one_file(const struct node *host, const struct node *view)
{
    return host->kind == view->kind && host->mtime_ns == view->mtime_ns &&
           llabs(host->ctime_ns) == llabs(view->ctime_ns);
}

const struct node *left_out_drop_shown(struct three_trees trees, const struct node *tree)
{
    if (!tree || !trees.host || !trees.view || node_is_omitted(trees.base) || node_same(trees.base, trees.view))
        return tree;
    bool is_shown = !trees.base && is_one_file(trees.host, trees.view);
    if (tree->kind != NODE_FOLDER || tree->omitted)
        return is_shown ? NULL : tree;

    AUTO_FREE const struct node **children = xcalloc(tree->child_count + 1, sizeof(const struct node *));
    bool is_whole = true, is_empty = true;
    for (size_t i = 0; i < tree->child_count; i++) {
        const char *name = tree->children[i].name;
        struct three_trees below = { node_child(trees.base, name), node_child(trees.host, name),
                                     node_child(trees.view, name) };
        children[i] = left_out_drop_shown(below, &tree->children[i]);
        is_whole = is_whole && children[i] == &tree->children[i];
        is_empty = is_empty && !children[i];
    }
    if (is_shown && is_empty)
        return NULL;
    return is_whole ? tree : node_new_folder(tree, children, tree->child_count);
}

static const struct node *unchanged_since(const struct node *host, int64_t time_ns)
{
    if (!node_is_folder(host) || host->omitted)
        return host && llabs(host->ctime_ns) <= time_ns ? host : NULL;
    AUTO_FREE const struct node **children = xcalloc(host->child_count + 1, sizeof(const struct node *));
    for (size_t i = 0; i < host->child_count; i++)
        children[i] = unchanged_since(&host->children[i], time_ns);
    return node_new_folder(host, children, host->child_count);
}

const struct node *left_out_complete_base(const struct session *session, struct three_trees trees)
{
    AUTO_FREE char *mark = view_file(session->view_name, VIEW_BEGAN);
    struct stat st;
    int64_t began_ns = fstatat(session->store, mark, &st, 0) < 0 ? 0 : st.st_mtime * 1000000000 + st.st_mtim.tv_nsec;
    const struct node *base = trees.base;
    STRV_EACH(path, &session->paths) {
        AUTO_FREE char *omitted = xstrndup(path, tree_find_omission(base, path));
        if (*omitted && node_is_folder(node_at(base, omitted)))
            base = tree_put(base, omitted, unchanged_since(node_at(trees.host, omitted), began_ns), trees.host);
    }
    return base;
}
