#include "kit/requests.h"

#include "kit/types/types.h"

/* Marks, during decoding, a request whose config is wrong: the rules between requests pass it over. */
#define BROKEN "broken"

static const char *rule_type(const char *text)
{
    struct slice rest = slice_of(text), space, name;
    bool sound = slice_take_field(&rest, '/', &space) && slice_take_field(&rest, '@', &name) &&
                 spelled_with(space, LOWER DIGITS, LOWER DIGITS ".-", LOWER DIGITS) &&
                 spelled_with(name, LOWER DIGITS, LOWER DIGITS "-", LOWER DIGITS) &&
                 spelled_with(rest, "123456789", DIGITS, DIGITS);
    return sound ? NULL : "must be NAMESPACE/NAME@VERSION, as in " SANDBOX_TYPE("volume@1");
}

static void decode_config(struct check *c, json_t *request, const struct shape *shape)
{
    json_t *written = json_object_get(request, "config");
    AUTO_JSON json_t *config = written && !json_is_null(written) ? json_incref(written) : json_object();
    size_t mark = check_enter(c, "config");
    c->in_config = true;
    json_object_set_new(request, "config", shape_decode(c, shape, config));
    c->in_config = false;
    check_leave(c, mark);
}

static void check_request(struct check *c, json_t *request)
{
    const char *name = json_get_str(request, "type");
    const struct capability_type *type = capability_find(name);
    size_t errors = c->errors;
    if (type && type->workload_only && streq(c->kind, "mixin"))
        check_fail(c, "type", "%s is for workloads only: a mixin's image config is not the sandbox's", name);
    if (name && !type && after_prefix(name, "com.docker.")) {
        AUTO_FREE char *hint = capability_suggestion(name);
        check_warn_as(c, PROBLEM_UNSUPPORTED, "type", "kitbox does not know %s, and will skip or refuse it%s", name,
                      hint);
    }

    if (type && !type->config && json_object_get(request, "config"))
        check_fail(c, "config", "%s takes no config, not even an empty one", name);
    else if (type ? type->config != NULL : name && json_object_get(request, "config"))
        decode_config(c, request, type ? type->config : &shape_free_map);
    if (!name || c->errors > errors)
        json_object_set_new(request, BROKEN, json_true());
}

static const struct shape type_name = { SHAPE_TEXT, .rule = rule_type, .references = REFERENCES_REFUSED };
static const struct shape label = { SHAPE_TEXT, .quoted = true };
static const struct shape raw = { SHAPE_RAW };
static const struct shape source = {
    SHAPE_OBJECT,
    .fields = FIELDS({ "kit", &shape_text }, { "path", &shape_text, .required = true, .blank_is_absent = true }),
};
static const struct shape blocks = {
    SHAPE_LIST,
    .item = SHAPE(SHAPE_TEXT, .rule = rule_not_blank),
    .distinct = true,
    .max = 256,
};

static const struct shape member = {
    SHAPE_OBJECT,
    .fields = FIELDS({ "type", &type_name, .required = true }, { "name", &label, .blank_is_absent = true },
                     { "description", &shape_text, .blank_is_absent = true }, { "config", &raw }, { "source", &source },
                     { "optional", &raw, .refusal = "a group's member cannot state optional; the group does" },
                     { "declarationBlocks", &raw, .refusal = "a group's member cannot state declarationBlocks" },
                     { "group", &raw, .refusal = "groups cannot be nested" }),
    .check = check_request,
    .check_always = true,
};

static const struct shape group = {
    SHAPE_OBJECT,
    .fields =
        FIELDS({ "name", &label, .blank_is_absent = true }, { "description", &shape_text }, { "optional", &shape_bool },
               { "capabilities", SHAPE(SHAPE_LIST, .item = &member, .if_empty = "a group cannot be empty"),
                 .required = true }),
};

static const json_t *members_of(const json_t *item)
{
    return json_object_get(json_object_get(item, "group"), "capabilities");
}

/* Whether the last problem is about `field` of the current item, which then was stated but is wrong. */
static bool was_reported(const struct check *c, const char *field)
{
    AUTO_FREE char *path = xasprintf("%s.%s", buf_str(&c->path), field);
    JSON_EACH(problem, c->problems)
        if (streq(json_get_str(problem, "path"), path))
            return true;
    return false;
}

static void check_item(struct check *c, json_t *item)
{
    static const char *const request_fields[] = { "type", "name", "description", "optional", "config" };
    if (!json_object_get(item, "group")) {
        if (!json_object_get(item, "type") && !was_reported(c, "type") && !was_reported(c, "group"))
            check_fail(c, "type", "an item needs a type, or a group");
        check_request(c, item);
        return;
    }
    TABLE_EACH(field, request_fields)
        if (json_object_get(item, *field))
            check_fail_as(c, PROBLEM_REQUEST_AND_GROUP, *field,
                          "an item is a request or a group, so %s cannot stand beside group", *field);
    if (json_array_size(json_object_get(item, "declarationBlocks")) > 0 && json_array_size(members_of(item)) > 1)
        check_fail(c, "declarationBlocks", "only a group of one member can state declarationBlocks");
}

static const struct shape item_shape = {
    SHAPE_OBJECT,
    .fields = FIELDS({ "type", &type_name }, { "name", &label, .blank_is_absent = true },
                     { "description", &shape_text, .blank_is_absent = true }, { "optional", &shape_bool },
                     { "config", &raw }, { "source", &source }, { "declarationBlocks", &blocks }, { "group", &group }),
    .check = check_item,
    .check_always = true,
};

static void add_request(json_t *requests, json_t *written, const json_t *item, size_t index, char *owned_path)
{
    AUTO_FREE char *path = owned_path;
    if (!json_is_object(written))
        return;
    json_t *request = json_copy(written);
    bool optional = json_get_bool(json_object_get(item, "group") ?: item, "optional");
    json_object_del(request, "declarationBlocks");
    json_object_set_new(request, "optional", json_boolean(optional));
    json_object_set_new(request, "path", json_string(path));
    json_object_set_new(request, "item", json_integer((json_int_t)index));
    if (!json_object_get(request, "source") && json_object_get(item, "source"))
        json_object_set(request, "source", json_object_get(item, "source"));
    json_object_set(request, "groupName", json_object_get(json_object_get(item, "group"), "name"));
    json_array_append_new(requests, request);
}

json_t *requests_of(const json_t *items)
{
    json_t *requests = json_array();
    JSON_EACH(item, items) {
        if (!json_object_get(item, "group"))
            add_request(requests, item, item, item_index, xasprintf("capabilities[%zu]", item_index));
        JSON_EACH(written, members_of(item))
            add_request(requests, written, item, item_index,
                        xasprintf("capabilities[%zu].group.capabilities[%zu]", item_index, written_index));
    }
    return requests;
}

static void keys_of(const json_t *request, struct strv *keys)
{
    const struct capability_type *type = capability_find(json_get_str(request, "type"));
    const json_t *config = json_object_get(request, "config");
    if (!type)
        strv_add_owned(keys, json_object_size(config) > 0 ? json_canonical(config) : xstrdup("{}"));
    else if (type->keys)
        type->keys(config, keys);
    else
        strv_add(keys, "");
}

/* `seen` maps a key, to the blocks that have it, to the request that has it there. */
static void check_arity(struct check *c, json_t *seen, const struct strv *in_blocks, json_t *request)
{
    const char *type = json_get_str(request, "type");
    AUTO_STRV struct strv keys = { 0 };
    keys_of(request, &keys);
    STRV_EACH(key, &keys) {
        AUTO_FREE char *id = xasprintf("%s %s", capability_key_space(type), key);
        if (!json_object_get(seen, id))
            json_object_set_new(seen, id, json_object());
        json_t *holders = json_object_get(seen, id);
        STRV_EACH(block, in_blocks) {
            const json_t *first = json_object_get(holders, block);
            if (!first) {
                json_object_set(holders, block, request);
                continue;
            }
            check_fail_request_as(c, PROBLEM_DUPLICATE_REQUEST, request, "type",
                                  "duplicate request: %s already declares %s%s%s", json_get_text(first, "path"),
                                  json_get_text(first, "type"), *key ? " for " : "", key);
            return;
        }
    }
}

static void check_blocks(struct check *c, json_t *items)
{
    AUTO_JSON json_t *requests = requests_of(items);
    AUTO_JSON json_t *ungrouped = json_array();
    AUTO_JSON json_t *seen = json_object();
    /* A published Kit may count on another Kit's network policy, and is judged once composed. */
    bool complete = c->form == KIT_AUTHORED && !streq(c->kind, "set");

    /* A request's path starts at the top of the descriptor. */
    struct buf path = c->path;
    c->path = (struct buf){ 0 };
    JSON_EACH(request, requests) {
        const json_t *item = json_array_get(items, (size_t)json_get_int(request, "item"));
        bool grouped = json_object_get(item, "group"), broken = json_get_bool(request, BROKEN);
        if ((grouped || broken) && streq(capability_key_space(json_get_str(request, "type")), NETWORK_KEY_SPACE))
            complete = false;
        if (broken)
            continue;
        AUTO_STRV struct strv in_blocks = { 0 };
        strv_add_owned(&in_blocks, grouped ? xasprintf("%lld", json_get_int(request, "item")) : xstrdup("top"));
        JSON_EACH(id, json_object_get(item, "declarationBlocks"))
            if (id_index < (size_t)blocks.max)
                strv_add_owned(&in_blocks, xasprintf("id %s", json_string_value(id) ?: ""));
        check_arity(c, seen, &in_blocks, request);
        if (!grouped)
            json_array_append(ungrouped, request);
    }
    if (c->bytes <= KIT_SIZE_LIMIT)
        capabilities_judge(c, ungrouped, complete);
    buf_free(&c->path);
    c->path = path;
}

const struct shape shape_capabilities = {
    SHAPE_LIST,
    .item = &item_shape,
    .check = check_blocks,
    .check_always = true,
};
