#include "compose/select.h"

#include "base/alloc.h"
#include "base/text.h"
#include "kit/capability.h"

/* An item is the list of one request, or of a group's. A request that was turned down has a "reason". */
static json_t *items_of(const json_t *requests)
{
    json_t *items = json_array();
    const json_t *previous = NULL;
    JSON_EACH(request, requests) {
        if (!previous || json_get_int(previous, "item") != json_get_int(request, "item") ||
            !streq(json_get_str(previous, "kit"), json_get_str(request, "kit")))
            json_array_append_new(items, json_array());
        json_array_append(json_array_get(items, json_array_size(items) - 1), request);
        previous = request;
    }
    return items;
}

static const json_t *first_refused(const json_t *item)
{
    JSON_EACH(request, item)
        if (json_object_get(request, "reason"))
            return request;
    return NULL;
}

static bool is_optional(const json_t *item)
{
    return json_get_bool(json_array_get(item, 0), "optional");
}

static void turn_down(json_t *request, char *owned_reason)
{
    AUTO_FREE char *reason = owned_reason;
    AUTO_FREE char *safe = reason ? text_printable(reason) : NULL;
    if (safe)
        json_object_set_new(request, "reason", json_string(safe));
}

static void ask_host(json_t *request, const struct selector *selector)
{
    const char *type = json_get_text(request, "type");
    if (!capability_find(type)) {
        AUTO_FREE char *hint = capability_suggestion(type);
        turn_down(request, xasprintf("kitbox does not know this type%s", hint));
    } else if (selector->refusal) {
        turn_down(request, selector->refusal(selector->context, request));
    }
}

/* The Kits that still ask for `type`, each true when it requires it. */
static json_t *askers_of(const json_t *items, const char *type)
{
    json_t *kits = json_object();
    JSON_EACH(item, items) {
        const char *kit = json_get_text(request_find(item, type), "kit");
        if (*kit && !first_refused(item))
            json_object_set_new(kits, kit, json_boolean(!is_optional(item) || json_get_bool(kits, kit)));
    }
    return kits;
}

/* A required request outweighs any number of optional ones. */
static size_t weight_of(const json_t *askers)
{
    JSON_EACH_KEY(kit, required, askers)
        if (json_is_true(required))
            return SIZE_MAX;
    return json_object_size(askers);
}

/* Keeps the one that is required, or else the one that more Kits offer. Two that are required clash later. */
static void choose_rival(const json_t *items, const struct capability_type *type)
{
    AUTO_JSON json_t *ours = askers_of(items, type->type);
    AUTO_JSON json_t *theirs = askers_of(items, type->rival);
    bool keep_ours = weight_of(ours) >= weight_of(theirs);
    if (json_object_size(ours) == 0)
        return;
    JSON_EACH(item, items) {
        json_t *loser = request_find(item, keep_ours ? type->rival : type->type);
        if (loser && is_optional(item) && !first_refused(item))
            turn_down(loser, xasprintf("this composition uses %s instead", keep_ours ? type->type : type->rival));
    }
}

static void check_needs(const json_t *items, const struct capability_type *type)
{
    AUTO_JSON json_t *suppliers = askers_of(items, type->needs);
    JSON_EACH(item, json_object_size(suppliers) == 0 ? items : NULL)
        JSON_EACH(request, item)
            if (streq(json_get_str(request, "type"), type->type) && !json_object_get(request, "reason"))
                turn_down(request, xasprintf("it needs a Kit that declares %s", type->needs));
}

static void apply_type_rules(const json_t *requests, const json_t *items)
{
    AUTO_JSON json_t *present = json_object();
    JSON_EACH(request, requests)
        if (capability_find(json_get_str(request, "type")))
            json_object_set_new(present, json_get_str(request, "type"), json_true());
    JSON_EACH_KEY(name, value, present)
        if (capability_find(name)->rival)
            choose_rival(items, capability_find(name));
    JSON_EACH_KEY(name, value, present)
        if (capability_find(name)->needs)
            check_needs(items, capability_find(name));
}

static json_t *picked(const json_t *request, const char *const *keys)
{
    json_t *record = json_object();
    for (; *keys; keys++)
        if (json_object_get(request, *keys))
            json_object_set(record, *keys, json_object_get(request, *keys));
    return record;
}

static void record_item(const json_t *item, json_t *plan)
{
    const json_t *refused = first_refused(item), *first = json_array_get(item, 0);
    json_t *record = picked(first, CHOICES("kit", "optional", "source"));
    json_t *members = json_array();
    json_object_set_new(record, "path", json_sprintf("capabilities[%lld]", json_get_int(first, "item")));
    json_object_set(record, "name", json_object_get(first, "groupName") ?: json_object_get(first, "name"));
    json_object_set_new(record, "selected", json_boolean(!refused));
    json_object_set_new(record, "members", members);
    json_array_append_new(json_object_get(plan, "selection"), record);

    JSON_EACH(request, item) {
        json_t *decision = picked(request, CHOICES("type", "path", "name", "source", "reason"));
        json_object_set_new(decision, "accepted", json_boolean(!json_object_get(request, "reason")));
        json_array_append_new(members, decision);
        json_object_set_new(request, "selected", json_boolean(!refused));
        if (!refused)
            continue;
        json_t *skip = picked(request, CHOICES("type", "kit", "path", "source", "reason"));
        if (!json_object_get(skip, "reason"))
            json_object_set_new(skip, "reason",
                                json_sprintf("its group also needs %s", json_get_text(refused, "type")));
        json_array_append_new(json_object_get(plan, "skipped"), skip);
    }
}

int select_requests(json_t *requests, const struct selector *selector, json_t *plan, struct error *err)
{
    AUTO_JSON json_t *items = items_of(requests);
    JSON_EACH(request, requests)
        ask_host(request, selector);
    apply_type_rules(requests, items);

    AUTO_STRV struct strv unmet = { 0 };
    JSON_EACH(request, requests) {
        const char *reason = json_get_str(request, "reason");
        if (!reason || json_get_bool(request, "optional") || unmet.len == KIT_PROBLEM_LIMIT)
            continue;
        AUTO_FREE char *place = request_place(request);
        strv_add_owned(&unmet, xasprintf("%s requires %s: %s", place, json_get_text(request, "type"), reason));
    }
    if (unmet.len > 0) {
        AUTO_FREE char *all = strv_join(&unmet, "\n");
        return error_refuse(err, "%s", all);
    }
    JSON_EACH(item, items)
        record_item(item, plan);
    return 0;
}
