#include "compose/merge.h"

#include "base/alloc.h"
#include "kit/capability.h"

static const char *fold(const struct capability_type *type, json_t *into, const json_t *request)
{
    json_t *ours = json_object_get(into, "config");
    const json_t *theirs = json_object_get(request, "config");
    if (!streq(json_get_str(into, "type"), type->type))
        return "they ask for different kinds of thing there";
    if (type->merge)
        return type->merge(ours, theirs);
    return !ours || json_equal(ours, theirs) ? NULL : "their configs differ";
}

/* `holders` maps each key to the merged request that has it. */
static void merge_by_key(struct check *c, const struct capability_type *type, const json_t *request, json_t *holders,
                         json_t *merged)
{
    AUTO_STRV struct strv keys = { 0 };
    if (type->keys)
        type->keys(json_object_get(request, "config"), &keys);
    else
        strv_add(&keys, "");

    json_t *started = NULL;
    STRV_EACH(key, &keys) {
        AUTO_FREE char *id = xasprintf("%s %s", capability_key_space(type->type), key);
        json_t *holder = json_object_get(holders, id);
        const char *problem = holder ? fold(type, holder, request) : NULL;
        if (problem) {
            request_clash(c, request, holder, key, problem);
        } else if (holder) {
            request_join(holder, request);
        } else {
            started = started ?: request_start(merged, request);
            json_object_set(holders, id, started);
        }
    }
}

static int conclude(const struct check *c, json_t *warnings, struct error *err)
{
    AUTO_BUF struct buf all = { 0 };
    JSON_EACH(problem, c->problems) {
        AUTO_FREE char *place = request_place(problem);
        if (streq(json_get_str(problem, "severity"), "warning"))
            json_array_append(warnings, json_object_get(problem, "message"));
        else
            buf_printf(&all, "%s%s: %s", all.len > 0 ? "\n" : "", place, json_get_text(problem, "message"));
    }
    return c->errors > 0 ? error_refuse(err, "%s", buf_str(&all)) : 0;
}

int merge_requests(const json_t *requests, bool complete, json_t *warnings, json_t **ret_merged, struct error *err)
{
    AUTO_CHECK struct check c = { 0 };
    AUTO_JSON json_t *merged = json_array();
    AUTO_JSON json_t *holders = json_object();
    AUTO_JSON json_t *by_space = json_object();
    JSON_EACH(request, requests) {
        const struct capability_type *type = capability_find(json_get_str(request, "type"));
        if (type && type->combine) {
            const char *space = capability_key_space(type->type);
            if (!json_object_get(by_space, space))
                json_object_set_new(by_space, space, json_array());
            json_array_append(json_object_get(by_space, space), request);
        } else if (type) {
            merge_by_key(&c, type, request, holders, merged);
        }
    }
    JSON_EACH_KEY(space, list, by_space)
        capability_find(json_get_str(json_array_get(list, 0), "type"))->combine(&c, list, merged);
    capabilities_judge(&c, merged, complete);

    int r = conclude(&c, warnings, err);
    if (r == 0)
        *ret_merged = take_ptr(&merged);
    return r;
}
