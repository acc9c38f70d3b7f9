#include "tree/helper/bases.h"

#include "tree/helper/trees.h"
#include "tree/records.h"

int bases_move(const struct session *session, const char *view, const struct node *then, struct error *err)
{
    AUTO_FREE char *refs = view_file(view, VIEW_REFS);
    if (session->paths.len == 0)
        unlinkat(session->store, refs, 0);
    const struct node *base = NULL;
    int r = trees_load_base(session, view, &base, err);
    return r < 0 ? r : trees_store_base(session, view, tree_select(base, then, &session->paths), err);
}

int bases_take_back_applies(const struct session *session, const json_t *target, struct error *err)
{
    for (size_t i = json_array_size(session->records); i-- > 0;) {
        const json_t *record = json_array_get(session->records, i);
        const char *view = json_get_str(record, "applied");
        if (!view || json_get_int(record, "id") < json_get_int(target, "id"))
            continue;
        const struct node *base = NULL;
        int r = trees_load(session, json_get_str(record, "base"), NULL, &base, err);
        if (r == 0)
            r = bases_move(session, view, base, err);
        /* Its sandbox may be gone. */
        if (r < 0 && r != -ENOENT)
            return r;
    }
    return 0;
}

void bases_note(const struct session *session, const json_t *target)
{
    json_t *bases = json_object();
    JSON_EACH(record, session->records) {
        const char *view = json_get_str(record, "applied");
        AUTO_FREE char *name = NULL;
        AUTO_ERROR struct error ignored = { 0 };
        if (view && json_get_int(record, "id") >= json_get_int(target, "id") &&
            trees_read_base_name(session, view, &name, &ignored) == 0)
            json_object_set_new(bases, view, json_string(name));
    }
    json_object_set_new(json_object_get(session->request, "record"), "bases", bases);
}

/* A view that has had an undo of its own since no longer holds that work. */
static bool was_undone_since(const struct session *session, const char *view, const json_t *target)
{
    JSON_EACH(record, session->records)
        if (json_get_int(record, "id") > json_get_int(target, "id") && record_is_of(record, view) &&
            streq(json_get_str(record, "kind"), CHECKPOINT_UNDO))
            return true;
    return false;
}

int bases_restore(const struct session *session, const json_t *target, struct error *err)
{
    JSON_EACH_KEY(view, name, json_object_get(target, "bases")) {
        const struct node *base = NULL;
        if (was_undone_since(session, view, target))
            continue;
        int r = trees_load(session, json_string_value(name), NULL, &base, err);
        if (r == 0)
            r = bases_move(session, view, base, err);
        if (r < 0 && r != -ENOENT)
            return r;
    }
    return 0;
}
