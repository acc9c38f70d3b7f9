/* Listing and dismissing the warnings that wait for the user. */
#include "sandbox/report/warnings.h"
#include "sandbox/kitbox.h"
#include "workspace/watch.h"

static bool is_about(const json_t *warning, const char *sandbox)
{
    return streq(sandbox, json_get_str(warning, "sandbox")) || streq(sandbox, json_get_str(warning, "sandboxId"));
}

int kitbox_warnings(const char *name, json_t **ret, struct error *err)
{
    watch_catch_up_all();
    AUTO_JSON json_t *pending = NULL, *chosen = json_array();
    int r = warnings_pending(NULL, &pending, err);
    if (r < 0)
        return r;
    JSON_EACH(warning, pending)
        if (!name || is_about(warning, name))
            json_array_append(chosen, warning);

    /* A sandbox that is gone is known by its warnings alone. */
    if (name && json_array_size(chosen) == 0) {
        AUTO_SANDBOX struct sandbox sandbox = { 0 };
        r = kitbox_find(name, &sandbox, err);
        if (r < 0)
            return r;
    }
    *ret = take_ptr(&chosen);
    return 0;
}

static int choose_by_id(const json_t *pending, const struct strv *ids, json_t *chosen, struct error *err)
{
    AUTO_JSON json_t *by_id = json_object();
    JSON_EACH(warning, pending)
        json_object_set(by_id, json_get_text(warning, "id"), warning);
    STRV_EACH(id, ids)
        if (json_array_append(chosen, json_object_get(by_id, id)) < 0)
            return error_set(err, -ENOENT, "there is no warning '%s'; 'kitbox warnings' lists them", id);
    return 0;
}

int kitbox_dismiss_warnings(const struct strv *ids, const struct results *dismissed, struct error *err)
{
    AUTO_JSON json_t *pending = NULL, *chosen = json_array();
    int r = warnings_pending(NULL, &pending, err);
    if (r < 0)
        return r;
    r = ids ? choose_by_id(pending, ids, chosen, err) : 0;
    if (r < 0)
        return r;

    JSON_EACH(warning, ids ? chosen : pending) {
        AUTO_JSON json_t *alone = json_pack("[O]", warning);
        if (json_get_int(warning, "shown") == AUDIENCE_NOBODY)
            warnings_show(alone, true);
        r = warnings_dismiss(warning, err);
        if (r < 0)
            return r;
        dismissed->add(dismissed->context, json_get_text(warning, "id"));
    }
    return 0;
}
