/* Taking checkpoints, and letting them expire. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "tree/cache.h"
#include "tree/expiry.h"
#include "tree/helper/operations.h"
#include "tree/helper/trees.h"
#include "tree/layer.h"
#include "tree/listing.h"
#include "tree/objects.h"
#include "tree/records.h"

static struct expiry expiry_for(const struct session *session)
{
    return (struct expiry){ .store = session->store,
                            .objects = session->objects,
                            .records = session->records,
                            .budget = (uint64_t)json_get_int(session->request, "limit"),
                            .now_ms = realtime_ms(),
                            .dry_run = session_is_dry(session) };
}

int operation_expire(struct session *session, struct error *err)
{
    struct expiry expiry = expiry_for(session);
    uint64_t freed = 0;
    int r = expiry_run(&expiry, &freed, err);
    json_object_set_new(session->result, "freed", json_integer((json_int_t)freed));
    return r;
}

/* Failing to is no reason to lose the checkpoint that was just taken. `prune` would tell of it. */
static void expire_if_due(const struct session *session)
{
    struct expiry expiry = expiry_for(session);
    AUTO_ERROR struct error ignored = { 0 };
    uint64_t freed;
    if (expiry_is_due(&expiry))
        expiry_run(&expiry, &freed, &ignored);
}

static int report_since(struct session *session, const struct node *now, struct error *err)
{
    AUTO_CHANGES struct changes changes = { 0 };
    const json_t *since = records_find_id(session->records, json_get_int(session->request, "since"));
    if (!since) {
        changes_add_omissions(&changes, now, &session->paths);
        trees_report(session, &changes);
        return 0;
    }
    const struct node *before = NULL;
    int r = trees_load(session, json_get_str(since, "tree"), now, &before, err);
    if (r < 0)
        return r;
    struct held_rules held = { .trees = { before, now } };
    if (!node_same(before, now))
        trees_find_held(session, now, &held);
    changes_find(&(struct comparison){ before, now, &session->paths, &held }, &changes);
    strv_free(&held.paths);
    trees_report(session, &changes);
    return 0;
}

static bool is_wanted(const struct session *session, const struct reading *now)
{
    const json_t *newest = records_newest(session->records, session->view_name);
    struct object_name name = object_name_of(&now->name);
    return !json_get_bool(session->request, "onlyIfChanged") || !streq(json_get_str(newest, "tree"), object_hex(&name));
}

static int check_name_is_free(const struct session *session, struct error *err)
{
    const char *name = json_get_str(json_object_get(session->request, "record"), "name");
    JSON_EACH(record, session->records)
        if (streq(json_get_str(record, "name"), name) && record_is_of(record, session->view_name))
            return error_set(err, -EEXIST, "there is one named '%s' already; choose another name", name);
    return 0;
}

/* What a failed attempt has stored would otherwise keep a full disk full. */
static int take_and_record(struct session *session, struct reading *now, struct error *err)
{
    int r = trees_read(session, now, err);
    if (r == 0 && is_wanted(session, now))
        r = trees_record(session, now, err);
    if (r == -ENOSPC || r == -EDQUOT) {
        AUTO_ERROR struct error ignored = { 0 };
        operation_expire(session, &ignored);
    }
    return r;
}

int operation_take(struct session *session, struct error *err)
{
    int r = check_name_is_free(session, err);
    if (r < 0)
        return r;
    struct reading now = { .of_view = session->view_name, .stores = true };
    r = take_and_record(session, &now, err);
    if (r < 0)
        return r;
    r = report_since(session, now.top, err);
    expire_if_due(session);
    return r;
}

int operation_begin(struct session *session, struct error *err)
{
    struct reading host = { .stores = true };
    int r = trees_read(session, &host, err);
    if (r < 0)
        return r;
    layer_drop_privileges(host.top);
    r = trees_store_base(session, session->view_name, host.top, err);
    if (r < 0)
        return r;
    AUTO_FREE char *mark = view_file(session->view_name, VIEW_BEGAN);
    r = replace_file_at(session->store, mark, slice_of(""), 0600, false);
    if (r < 0)
        return error_code(err, r, "cannot note when the copy was made");
    bool needs_host = false;
    r = layer_fill(session->layer, session->objects, host.top, &needs_host, err);
    if (r < 0)
        return r;
    json_object_set_new(session->result, "needsHost", json_boolean(needs_host));

    /* An overlay shows the inode and times of a lower file, so the view's first scan need read nothing. */
    AUTO_FREE char *cache = view_file(session->view_name, VIEW_CACHE);
    if (tree_seal(-1, host.top, &host.name) == 0)
        cache_save(session->store, cache, host.top, &host.name, json_get_text(session->request, "boot"));
    return 0;
}
