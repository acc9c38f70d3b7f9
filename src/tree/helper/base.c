#include "tree/helper/operations.h"
#include "tree/helper/trees.h"
#include "tree/objects.h"

int operation_read_base(struct session *session, struct error *err)
{
    const struct node *base = NULL;
    int r = trees_load_base(session, session->view_name, &base, err);
    if (r < 0)
        return r;
    const char *path = session->paths.len == 1 ? session->paths.items[0] : "";
    const struct node *leaf = node_as_leaf(node_at(base, path));
    if (node_is_omitted(leaf) || tree_find_omission(base, path) > 0)
        return error_set(err, -ENODATA, "%s was left out", path);
    if (!leaf)
        return 0;
    r = object_copy_out(session->objects, &leaf->hash, session->text);
    if (r < 0)
        return error_code(err, r, "cannot read what %s began as", path);
    json_object_set_new(session->result, "mode",
                        json_integer((leaf->kind == NODE_LINK ? S_IFLNK : S_IFREG) | leaf->mode));
    return 0;
}
