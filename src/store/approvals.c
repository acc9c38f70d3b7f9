#include "store/approvals.h"

#include "base/spelling.h"
#include "store/sql.h"
#include "store/state.h"

enum {
    APPROVAL_FORMAT = 1,
    SURFACES_KEPT = 16,
};

/* A record that this kitbox cannot read approves nothing. */
static json_t *surfaces_in(const json_t *row)
{
    AUTO_JSON json_t *granted = json_loads(json_get_text(row, "granted"), 0, NULL);
    json_t *surfaces = json_object_get(granted, "surfaces");
    if (json_get_int(granted, "format") != APPROVAL_FORMAT || !json_is_array(surfaces))
        return json_array();
    return json_incref(surfaces);
}

int approvals_load(const char *origin, json_t **ret_surfaces, struct error *err)
{
    AUTO_JSON json_t *rows = NULL;
    int r = state_query("SELECT granted FROM approvals WHERE subject = ?", SQL_PARAMS(origin), &rows, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *granted = json_loads(json_get_text(json_array_get(rows, 0), "granted"), 0, NULL);
    if (json_get_int(granted, "format") > APPROVAL_FORMAT)
        return error_set(
            err, -EPROTO,
            "the approval of %s is from a newer kitbox; upgrade kitbox, or run 'kitbox approval revoke %s'", origin,
            origin);
    *ret_surfaces = surfaces_in(json_array_get(rows, 0));
    return 0;
}

static int record_all(void *kits, struct error *err)
{
    JSON_EACH(kit, kits) {
        const char *origin = json_get_text(kit, "origin");
        AUTO_JSON json_t *surfaces = NULL;
        int r = approvals_load(origin, &surfaces, err);
        if (r < 0)
            return r;
        json_array_insert(surfaces, 0, json_object_get(kit, "surface"));
        json_array_remove(surfaces, SURFACES_KEPT);
        AUTO_JSON json_t *granted = json_pack("{si sO}", "format", APPROVAL_FORMAT, "surfaces", surfaces);
        AUTO_FREE char *text = json_canonical(granted);
        r = state_query("REPLACE INTO approvals VALUES (?, ?, strftime('%Y-%m-%dT%H:%M:%SZ', 'now'))",
                        SQL_PARAMS(origin, text), NULL, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int approvals_record(const json_t *kits, struct error *err)
{
    if (json_array_size(kits) == 0)
        return 0;
    return state_transaction(record_all, (json_t *)kits, err);
}

int approvals_list(json_t **ret, struct error *err)
{
    int r = state_query("SELECT subject AS origin, time, granted FROM approvals ORDER BY subject", NULL, ret, err);
    if (r < 0)
        return r;
    JSON_EACH(row, *ret) {
        json_object_set_new(row, "surfaces", surfaces_in(row));
        json_object_del(row, "granted");
    }
    return 0;
}

int approvals_clear(struct error *err)
{
    return state_query("DELETE FROM approvals", NULL, NULL, err);
}

int approvals_revoke(const char *origin, struct error *err)
{
    AUTO_JSON json_t *rows = NULL;
    int r = state_query("DELETE FROM approvals WHERE subject = ? RETURNING subject", SQL_PARAMS(origin), &rows, err);
    if (r < 0)
        return r;
    if (json_array_size(rows) > 0)
        return 0;

    AUTO_JSON json_t *approvals = NULL;
    AUTO_STRV struct strv origins = { 0 };
    approvals_list(&approvals, err);
    JSON_EACH(approval, approvals)
        strv_add(&origins, json_get_text(approval, "origin"));
    AUTO_FREE char *hint = spelling_hint(origin, &origins, "; see `kitbox approval ls`");
    return error_set(err, -ENOENT, "nothing is approved for %s%s", origin, hint);
}
