#include "store/record.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/spelling.h"
#include "compose/narrow.h"
#include "compose/plan.h"
#include "store/paths.h"
#include "store/sql.h"

void sandbox_free(struct sandbox *sandbox)
{
    free(sandbox->id);
    free(sandbox->name);
    settings_free(&sandbox->settings);
    json_decref(sandbox->plan);
    json_decref(sandbox->network);
    *sandbox = (struct sandbox){ 0 };
}

static int no_such_sandbox(const char *name, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    sandbox_list_names(&names, err);
    AUTO_FREE char *hint = spelling_hint(name, &names, "; 'kitbox ls' lists them");
    return error_set(err, -ENOENT, "there is no sandbox '%s'%s", name, hint);
}

bool sandbox_is_damaged(const struct sandbox *sandbox)
{
    return sandbox->settings_are_lost || sandbox->settings_are_partial || !sandbox->plan || !sandbox->network;
}

static int load(const char *name, bool even_damaged, struct sandbox *ret, struct error *err)
{
    AUTO_JSON json_t *rows = NULL;
    int r = state_query("SELECT * FROM sandboxes WHERE name = ?1 OR id = ?1 ORDER BY name != ?1", SQL_PARAMS(name),
                        &rows, err);
    if (r < 0)
        return r;
    const json_t *row = json_array_get(rows, 0);
    if (!row)
        return no_such_sandbox(name, err);

    struct sandbox sandbox = {
        .id = xstrdup(json_get_text(row, "id")),
        .name = xstrdup(json_get_text(row, "name")),
        .plan = json_loads(json_get_text(row, "plan"), 0, NULL),
        .network = json_loads(json_get_text(row, "network"), 0, NULL),
    };
    AUTO_JSON json_t *settings = json_loads(json_get_text(row, "settings"), 0, NULL);
    AUTO_ERROR struct error cause = { 0 };
    r = settings_decode(settings, &sandbox.settings, &cause);
    AUTO_ERROR struct error ignored = { 0 };
    if (r == -ENOTSUP)
        sandbox.settings_are_partial = settings_decode_known(settings, &sandbox.settings, &ignored) == 0;
    sandbox.settings_are_lost = r < 0 && !sandbox.settings_are_partial;
    if (!even_damaged && sandbox_is_damaged(&sandbox)) {
        sandbox_free(&sandbox);
        /* An unknown setting may be a restriction. Ignoring it would run the sandbox with more access than was meant. */
        if (r == -ENOTSUP)
            return error_set(err, -EBADMSG, "sandbox '%s' has a setting from a newer kitbox (%s); upgrade kitbox", name,
                             cause.message);
        return error_set(err, -EBADMSG,
                         "the record of sandbox '%s' in state.db is damaged; remove it with 'kitbox rm %s'", name,
                         name);
    }
    *ret = sandbox;
    return 0;
}

int sandbox_load(const char *name, struct sandbox *ret, struct error *err)
{
    return load(name, false, ret, err);
}

int sandbox_load_even_damaged(const char *name, struct sandbox *ret, struct error *err)
{
    return load(name, true, ret, err);
}

int sandbox_load_settings(const char *id, struct sandbox *ret, struct error *err)
{
    AUTO_FREE char *text = NULL;
    int found = state_query_text("SELECT settings FROM sandboxes WHERE id = ?", SQL_PARAMS(id), &text, err);
    if (found <= 0)
        return found;
    *ret = (struct sandbox){ .id = xstrdup(id) };
    AUTO_JSON json_t *settings = json_loads(text, 0, NULL);
    AUTO_ERROR struct error ignored = { 0 };
    ret->settings_are_lost = settings_decode(settings, &ret->settings, &ignored) < 0;
    return 1;
}

int sandbox_list_names(struct strv *names, struct error *err)
{
    return state_query_column("SELECT name FROM sandboxes ORDER BY name", NULL, names, err);
}

int sandbox_list_names_and_ids(struct strv *names, struct strv *ids, struct error *err)
{
    AUTO_JSON json_t *rows = NULL;
    int r = state_query("SELECT name, id FROM sandboxes ORDER BY name", NULL, &rows, err);
    if (r < 0)
        return r;
    JSON_EACH(row, rows) {
        strv_add(names, json_get_text(row, "name"));
        strv_add(ids, json_get_text(row, "id"));
    }
    return 0;
}

int sandbox_unrecorded(const struct strv *ids, struct strv *ret, struct error *err)
{
    return state_unrecorded("sandboxes", ids, ret, err);
}

static int store(const char *sql, const struct sandbox *sandbox, struct error *err)
{
    AUTO_JSON json_t *encoded = settings_encode(&sandbox->settings);
    AUTO_FREE char *settings = json_dumps(encoded, JSON_COMPACT);
    if (!settings)
        return error_set(err, -EINVAL, "a path that sandbox '%s' uses is not UTF-8; rename it", sandbox->name);
    /* Not json_canonical(): the order of keys in a Kit's config can carry into the files made from it. */
    AUTO_FREE char *plan = json_dumps(sandbox->plan, JSON_COMPACT);
    AUTO_FREE char *network = json_dumps(sandbox->network, JSON_COMPACT);
    return state_query(sql, SQL_PARAMS(sandbox->id, sandbox->name, settings, plan, network), NULL, err);
}

int sandbox_name_taken(const char *name, struct error *err)
{
    return error_set(err, -EEXIST, "sandbox '%s' exists; use it, remove it with 'kitbox rm', or choose another --name",
                     name);
}

int sandbox_insert(const struct sandbox *sandbox, struct error *err)
{
    int r = store("INSERT INTO sandboxes (id, name, settings, plan, network) VALUES (?, ?, ?, ?, ?)", sandbox, err);
    if (r == -EEXIST)
        return sandbox_name_taken(sandbox->name, err);
    return r;
}

int sandbox_update(const struct sandbox *sandbox, struct error *err)
{
    return store("UPDATE sandboxes SET name = ?2, settings = ?3, plan = ?4, network = ?5 WHERE id = ?1", sandbox, err);
}

int sandbox_delete(const struct sandbox *sandbox, struct error *err)
{
    return state_query("DELETE FROM sandboxes WHERE id = ?", SQL_PARAMS(sandbox->id), NULL, err);
}

/* A part that is missing would read as empty, and so could drop a Kit's denies or limits. */
static bool has_plan_shape(const json_t *plan)
{
    static const struct {
        const char *key;
        json_type type;
    } parts[] = {
        { "kits", JSON_ARRAY }, { "capabilities", JSON_ARRAY }, { "image", JSON_OBJECT },
        { "env", JSON_OBJECT }, { "network", JSON_OBJECT },
    };
    TABLE_EACH(part, parts) {
        const json_t *value = json_object_get(plan, part->key);
        if (!value || json_typeof(value) != part->type)
            return false;
    }
    return plan_workload(plan);
}

struct sandbox sandbox_in_full(const struct sandbox *sandbox)
{
    struct sandbox in_full = *sandbox;
    in_full.plan = plan_in_full(sandbox->plan);
    return in_full;
}

int sandbox_check_format(const struct sandbox *sandbox, struct error *err)
{
    json_int_t format = json_get_int(sandbox->plan, "format");
    if (format > PLAN_FORMAT)
        return error_refuse(err, "the plan of sandbox '%s' has format %lld, from a newer kitbox; upgrade kitbox",
                            sandbox->name, format);
    if (format != PLAN_FORMAT || !has_plan_shape(sandbox->plan))
        return error_set(err, -EBADMSG, "the plan of sandbox '%s' is damaged; remove it with 'kitbox rm %s'",
                         sandbox->name, sandbox->name);
    return 0;
}

int sandbox_open_dir(const struct sandbox *sandbox, struct error *err)
{
    AUTO_FREE char *sub = path_of_sandbox(sandbox->id);
    return dir_open(DIR_DATA, sub, err);
}

char *sandbox_hostname(const struct sandbox *sandbox)
{
    char *name = xstrndup(sandbox->name, 63);
    for (char *c = name; *c; c++)
        *c = isalnum((unsigned char)*c) ? (char)tolower((unsigned char)*c) : '-';
    return name;
}
