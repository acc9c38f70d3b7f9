#include "tree/helper/left_out.h"
#include "tree/helper/operations.h"
#include "tree/helper/trees.h"

static int load_before(const struct session *session, const struct node *now, struct comparison *comparison,
                       struct error *err)
{
    if (json_object_get(session->request, "since")) {
        const json_t *record = NULL;
        int r = trees_find_record(session, "since", &record, err);
        return r < 0 ? r : trees_load(session, json_get_str(record, "tree"), now, &comparison->before, err);
    }
    int r = trees_load_base(session, session->view_name, &comparison->before, err);
    if (r < 0 || session->folder < 0) {
        /* A host's folder that is gone has nothing. */
        comparison->host = node_new_folder(now, NULL, 0);
        return r;
    }
    struct reading host = { .stores = session->paths.len > 0, .covers_paths = true };
    r = trees_read(session, &host, err);
    if (r < 0)
        return r;
    comparison->host = host.top;
    comparison->before = left_out_complete_base(session, (struct three_trees){ comparison->before, host.top, now });
    return 0;
}

int operation_find_changes(struct session *session, struct changes *ret, struct error *err)
{
    struct reading now = { .of_view = session->view_name, .covers_paths = session->view_name };
    int r = 0;
    if (session_subject(session) >= 0)
        r = trees_read(session, &now, err);
    if (r < 0)
        return r;
    struct held_rules held = { 0 };
    struct comparison comparison = { .after = now.top, .paths = &session->paths, .held = &held };
    r = load_before(session, now.top, &comparison, err);
    if (r < 0)
        return r;
    r = trees_check_paths(session, comparison.before, comparison.after, err);
    if (r < 0)
        return r;
    held = (struct held_rules){ .trees = { comparison.before, comparison.after, comparison.host } };
    trees_find_held(session, comparison.host ?: comparison.after ?: comparison.before, &held);
    changes_find(&comparison, ret);
    strv_free(&held.paths);
    return 0;
}

int operation_list(struct session *session, struct error *err)
{
    AUTO_CHANGES struct changes changes = { 0 };
    int r = operation_find_changes(session, &changes, err);
    if (r == 0)
        trees_report(session, &changes);
    return r;
}
