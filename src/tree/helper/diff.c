#include "base/fs.h"
#include "tree/helper/operations.h"
#include "tree/helper/patch.h"
#include "tree/helper/trees.h"
#include "tree/objects.h"

/* The `data` is null where the contents are not to be shown. A running sandbox may have deleted the file by now. */
static struct slice read_side(const struct session *session, const struct change *change, const struct node *node,
                              struct buf *room)
{
    if (!node || node->kind == NODE_FOLDER || change->from)
        return slice_of("");
    if (node->omitted || node->size > PATCH_MAX_FILE_BYTES)
        return (struct slice){ 0 };
    int r = node == change->before
                ? object_read(session->objects, &node->hash, PATCH_MAX_FILE_BYTES, room)
                : trees_read_leaf(session_subject(session), change->path, node, PATCH_MAX_FILE_BYTES, room);
    return r < 0 ? (struct slice){ 0 } : buf_slice(room);
}

static void add_counts(json_t *described, struct patch_counts counts)
{
    json_object_update_new(described, counts.is_binary ? json_pack("{s:b}", "binary", true)
                                                       : json_pack("{s:I, s:I}", "added", (json_int_t)counts.added,
                                                                   "removed", (json_int_t)counts.removed));
}

static int show_change(const struct session *session, const struct change *change, json_t *described)
{
    struct patch_style style = { .is_colored = json_get_bool(session->request, "color"),
                                 .is_for_terminal = json_get_bool(session->request, "terminal"),
                                 .prefix = json_get_text(session->request, "prefix") };
    AUTO_BUF struct buf before = { 0 }, after = { 0 }, patch = { 0 };
    struct patch_counts counts;
    int r = patch_format(change, read_side(session, change, change->before, &before),
                         read_side(session, change, change->after, &after), &style, &patch, &counts);
    if (r < 0)
        return r;
    add_counts(described, counts);
    return session->text < 0 ? 0 : write_all(session->text, patch.data, patch.len);
}

int operation_diff(struct session *session, struct error *err)
{
    AUTO_CHANGES struct changes changes = { 0 };
    int r = operation_find_changes(session, &changes, err);
    if (r < 0)
        return r;
    trees_report(session, &changes);
    /* A pager may keep us waiting for hours, and checkpoints must go on meanwhile. */
    close_fd(&session->lock);
    const json_t *described = json_object_get(session->result, "changes");
    for (size_t i = 0; i < changes_count(&changes); i++) {
        r = show_change(session, changes_at(&changes, i), json_array_get(described, i));
        if (r == -EPIPE)
            return 0;
        if (r < 0)
            return error_code(err, r, "cannot write the patch");
    }
    return 0;
}
