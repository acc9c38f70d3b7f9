#include "tree/helper/bases.h"
#include "tree/helper/left_out.h"
#include "tree/helper/operations.h"
#include "tree/helper/trees.h"
#include "tree/helper/undo_git.h"
#include "tree/helper/undo_left_out.h"
#include "tree/layer.h"
#include "tree/records.h"
#include "tree/write.h"

struct destination {
    const json_t *record; /* null for the host's folder */
    const struct node *tree;
    const struct node *base; /* for a view: the one that goes with the tree */
};

static int find_destination(const struct session *session, struct destination *ret, struct error *err)
{
    if (!json_object_get(session->request, "to")) {
        struct reading host = { .stores = !session_is_dry(session) };
        int r = trees_read(session, &host, err);
        if (r < 0)
            return r;
        layer_drop_privileges(host.top);
        ret->tree = ret->base = host.top;
        return 0;
    }
    int r = trees_find_record(session, "to", &ret->record, err);
    if (r < 0)
        return r;
    r = trees_load(session, json_get_str(ret->record, "tree"), NULL, &ret->tree, err);
    if (r < 0 || !session->view_name)
        return r;
    return trees_load(session, json_get_str(ret->record, "base"), ret->tree, &ret->base, err);
}

/* A tree has nothing below what it leaves out, which must not be taken to mean that there was nothing. */
static int check_paths_are_covered(const struct session *session, const struct node *then, struct error *err)
{
    STRV_EACH(path, &session->paths)
        if (tree_find_omission(then, path) > 0)
            return error_set(err, -ENODATA, "%s was left out of the checkpoint, so it cannot be brought back", path);
    return 0;
}

static int go_back(struct session *session, const struct reading *now, const struct destination *to,
                   const struct node *want, struct error *err)
{
    if (!session->view_name)
        bases_note(session, to->record);
    int r = trees_record_durably(session, now, err);
    if (r < 0)
        return r;
    /* A base that is too old only shows more as unapplied. So it goes back before the files do, and forward after. */
    if (to->record)
        r = session->view_name ? bases_move(session, session->view_name, to->base, err)
                               : bases_take_back_applies(session, to->record, err);
    if (r < 0)
        return r;
    struct writing writing = { session_subject(session), session->objects, now->top, want,
                               .originals = to->record ? -1 : session->folder };
    r = tree_write(&writing, err);
    if (r < 0)
        return error_wrap(err, r, "run it again once this is mended. Checkpoint %d has what was there before",
                          (int)json_get_int(session->result, "checkpoint"));
    return to->record ? bases_restore(session, to->record, err)
                      : bases_move(session, session->view_name, to->base, err);
}

/* Whether writing would change anything. What either side leaves out is never written. */
static bool differs(const struct node *have, const struct node *want)
{
    if (node_same(have, want) || node_is_omitted(have) || node_is_omitted(want))
        return false;
    if (!node_is_folder(have) || !node_is_folder(want) || have->mode != want->mode)
        return true;
    for (struct side_by_side walk = { { have, want } }; side_by_side_next(&walk);)
        if (differs(walk.children[0], walk.children[1]))
            return true;
    return false;
}

static void report(struct session *session, const struct node *have, const struct node *want)
{
    AUTO_CHANGES struct changes changes = { 0 };
    struct held_rules held = { .trees = { have, want } };
    changes_find(&(struct comparison){ want, have, &session->paths, &held, .only_covered = true }, &changes);
    trees_report(session, &changes);
    json_object_set_new(session->result, "differs", json_boolean(differs(have, want)));
}

static int keep_shown_out_of_base(const struct session *session, const struct node *view, struct destination *to,
                                  struct error *err)
{
    struct three_trees trees = { .host = to->tree, .view = view };
    int r = trees_load_base(session, session->view_name, &trees.base, err);
    if (r == 0)
        to->base = left_out_drop_shown(trees, to->tree);
    return r;
}

int operation_undo(struct session *session, struct error *err)
{
    struct destination to = { 0 };
    int r = find_destination(session, &to, err);
    if (r < 0)
        return r;
    r = check_paths_are_covered(session, to.tree, err);
    if (r < 0)
        return r;
    /* All that is to be overwritten must go into the checkpoint first, however large it has grown. */
    struct reading now = { .of_view = session->view_name, .stores = !session_is_dry(session), .covers_paths = true };
    now.cover = to.tree;
    r = trees_read(session, &now, err);
    if (r < 0)
        return r;
    r = trees_check_paths(session, now.top, to.tree, err);
    if (r < 0)
        return r;

    r = to.record ? 0 : keep_shown_out_of_base(session, now.top, &to, err);
    if (r < 0)
        return r;
    const struct node *want = undo_keep_left_out(session, now.top, tree_select(now.top, to.tree, &session->paths));
    if (!session->view_name)
        r = undo_git_adjust(session, to.record, now.top, &want, err);
    if (r < 0)
        return r;
    report(session, now.top, want);
    if (session_is_dry(session))
        return 0;
    if (json_get_bool(session->result, "differs"))
        return go_back(session, &now, &to, want, err);
    return json_get_bool(session->request, "othersFollow") ? trees_record(session, &now, err) : 0;
}
