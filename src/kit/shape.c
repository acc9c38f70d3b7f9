#include "kit/shape.h"

#include "base/alloc.h"
#include "kit/expand.h"

const struct shape shape_text = { SHAPE_TEXT };
const struct shape shape_texts = { SHAPE_LIST, .item = &shape_text };
const struct shape shape_bool = { SHAPE_BOOL };
static const struct shape shape_any = { SHAPE_ANY };
const struct shape shape_free_map = { SHAPE_MAP, .item = &shape_any };

static const struct field *find_field(const struct shape *shape, const char *name)
{
    for (const struct field *field = shape->fields; field && field->name; field++)
        if (streq(field->name, name))
            return field;
    return NULL;
}

static json_t *read_scalar(const struct shape *shape, const struct node *node)
{
    static const char *const older_truths[][2] = { { "no", "yes" }, { "off", "on" }, { "n", "y" } };
    if (shape && shape->kind == SHAPE_BOOL && node->plain)
        TABLE_EACH(pair, older_truths)
            for (int truth = 0; truth < 2; truth++)
                if (strcasecmp(node->text, (*pair)[truth]) == 0)
                    return json_boolean(truth);

    AUTO_JSON json_t *value = node_value(node);
    if (shape && shape->kind == SHAPE_TEXT && !shape->quoted && !json_is_null(value))
        return json_string(node->text);
    return take_ptr(&value);
}

json_t *shape_read(const struct shape *shape, const struct node *node)
{
    if (node->kind == NODE_SCALAR)
        return read_scalar(shape, node);
    const struct shape *item = shape ? shape->item : NULL;
    if (node->kind == NODE_LIST) {
        json_t *list = json_array();
        for (size_t i = 0; i < node->count; i++)
            json_array_append_new(list, shape_read(item, node->items[i]));
        return list;
    }
    json_t *map = json_object();
    for (size_t i = 0; i < node->count; i += 2) {
        const char *key = node->items[i]->text;
        const struct field *field = shape ? find_field(shape, key) : NULL;
        json_object_set_new(map, key, shape_read(field ? field->shape : item, node->items[i + 1]));
    }
    return map;
}

static json_t *mismatch(struct check *c, const struct shape *shape, const json_t *value)
{
    static const char *const wanted[] = {
        [SHAPE_TEXT] = "a string",   [SHAPE_BOOL] = "true or false", [SHAPE_INTEGER] = "a whole number",
        [SHAPE_NUMBER] = "a number", [SHAPE_LIST] = "a list",        [SHAPE_MAP] = "a map",
        [SHAPE_OBJECT] = "a map",
    };
    static const char *const found[] = {
        [JSON_OBJECT] = "a map",    [JSON_ARRAY] = "a list",   [JSON_STRING] = "a string", [JSON_INTEGER] = "a number",
        [JSON_REAL] = "a fraction", [JSON_TRUE] = "a boolean", [JSON_FALSE] = "a boolean", [JSON_NULL] = "null",
    };
    bool quote = (shape->kind == SHAPE_TEXT || shape->shorthand) && (json_is_number(value) || json_is_boolean(value));
    check_fail(c, NULL, "must be %s%s, not %s%s", shape->shorthand ? "a string or " : "", wanted[shape->kind],
               found[json_typeof(value)], quote ? "; put it in quotes" : "");
    return json_null();
}

static void check_choice(struct check *c, const struct shape *shape, const char *text, const char *written)
{
    for (const char *const *choice = shape->choices; *choice; choice++)
        if (streq(*choice, text))
            return;
    AUTO_STRV struct strv choices = { 0 };
    for (const char *const *choice = shape->choices; *choice; choice++)
        strv_add(&choices, *choice);
    AUTO_FREE char *all = strv_join(&choices, ", ");
    AUTO_FREE char *hint = suggestion(written, &choices);
    check_fail(c, NULL, "\"%s\" is not one of %s%s", written, all, hint);
}

/* Outside a config, kit.env is never expanded, so a rule that waited for it would never be applied. */
static bool awaits_value(const struct check *c, const char *text)
{
    for (struct placeholder found; placeholder_find(text, &found); text = found.whole.data + found.whole.len)
        if (c->in_config || !found.is_env)
            return true;
    return false;
}

/* Messages quote the text as it was written, since what it expands to may be a secret. */
static char *decode_text(struct check *c, const struct shape *shape, const char *written, bool is_key)
{
    size_t errors = c->errors;
    AUTO_FREE char *text = expand_text(c, written, shape->references, is_key);
    if (!text || (shape->references != REFERENCES_IGNORED && awaits_value(c, text)))
        return take_ptr(&text);
    enum problem_code code = PROBLEM_BAD_TEXT;
    const char *problem = NULL;
    if (shape->rule)
        problem = shape->rule(text);
    else if (shape->coded_rule)
        problem = shape->coded_rule(text, &code);
    if (problem)
        check_fail_as(c, code, NULL, "\"%s\"%s %s", written, streq(text, written) ? "" : ", once expanded,", problem);
    else if (shape->choices && (*text || !shape->may_be_blank))
        check_choice(c, shape, text, written);
    return c->errors == errors ? take_ptr(&text) : NULL;
}

/* A string that is nothing but a reference to an arg takes the type of the arg's value. */
static json_t *decode_adopting(struct check *c, const char *written)
{
    AUTO_FREE char *text = decode_text(c, &shape_text, written, false);
    if (!text)
        return NULL;
    return is_one_arg_reference(written) ? adopt_type(text) : json_string(text);
}

static json_t *decode_scalar(struct check *c, const struct shape *shape, json_t *written)
{
    bool refers = c->in_config && is_one_arg_reference(json_string_value(written));
    AUTO_JSON json_t *value = refers ? decode_adopting(c, json_string_value(written)) : json_incref(written);
    if (!value)
        return json_null();
    if (refers && has_reference(json_string_value(value)))
        return take_ptr(&value);
    if (!(shape->kind == SHAPE_BOOL ? json_is_boolean(value) : json_is_number(value)))
        return mismatch(c, shape, value);

    double number = json_number_value(value);
    if (number < (double)shape->min)
        check_fail(c, NULL, "must be at least %lld", shape->min);
    else if (shape->max && number > (double)shape->max)
        check_fail(c, NULL, "must be at most %lld", shape->max);
    else if (shape->kind == SHAPE_INTEGER && number != (double)(json_int_t)number)
        return mismatch(c, shape, value);
    else if (shape->kind == SHAPE_INTEGER)
        return json_integer((json_int_t)number);
    return take_ptr(&value);
}

static json_t *decode_list(struct check *c, const struct shape *shape, const json_t *items)
{
    if (shape->if_empty && json_array_size(items) == 0)
        check_fail_as(c, PROBLEM_EMPTY_LIST, NULL, "%s", shape->if_empty);
    if (shape->max && json_array_size(items) > (size_t)shape->max)
        check_fail(c, NULL, "has more items than the limit of %lld", shape->max);
    json_t *list = json_array();
    AUTO_JSON json_t *seen = shape->distinct ? json_object() : NULL;
    JSON_EACH(item, items) {
        size_t mark = check_enter_index(c, item_index);
        json_t *value = shape_decode(c, shape->item ?: &shape_any, item);
        const char *text = json_string_value(value);
        if (seen && text && json_object_get(seen, text))
            check_fail(c, NULL, "\"%s\" is listed twice", json_string_value(item));
        else if (seen && text)
            json_object_set_new(seen, text, json_true());
        json_array_append_new(list, value);
        check_leave(c, mark);
    }
    return list;
}

static void point_at_key(json_t *problem)
{
    json_object_set_new(problem, "atKey", json_true());
}

static json_t *decode_map(struct check *c, const struct shape *shape, const json_t *pairs)
{
    json_t *map = json_object();
    JSON_EACH_KEY(written, item, pairs) {
        size_t mark = check_enter(c, written), problems = json_array_size(c->problems);
        AUTO_FREE char *key = decode_text(c, shape, written, true);
        if (key && json_object_get(map, key))
            check_fail(c, NULL, "this key expands to the same key as an earlier one");
        point_at_key(json_array_get(c->problems, problems));
        AUTO_JSON json_t *value = shape_decode(c, shape->item ?: &shape_any, item);
        if (key)
            json_object_set(map, key, value);
        check_leave(c, mark);
    }
    return map;
}

static void report_unknown(struct check *c, const struct shape *shape, const char *key)
{
    AUTO_STRV struct strv names = { 0 };
    for (const struct field *field = shape->fields; field->name; field++)
        if (!field->refusal)
            strv_add(&names, field->name);
    AUTO_FREE char *hint = suggestion(key, &names);
    AUTO_FREE char *all = *hint ? xstrdup("") : strv_join(&names, ", ");
    point_at_key(check_fail(c, NULL, "unknown field \"%s\"%s%s", key, *hint ? hint : "; the fields here are ", all));
}

static bool is_absent(const struct check *c, const struct field *field, const json_t *value)
{
    if (json_is_null(value))
        return !c->no_nulls && field->shape->kind != SHAPE_RAW;
    return !value || (field->blank_is_absent && streq(json_string_value(value), ""));
}

static json_t *decode_object(struct check *c, const struct shape *shape, const json_t *pairs)
{
    json_t *object = json_object();
    JSON_EACH_KEY(key, item, pairs) {
        size_t mark = check_enter(c, key);
        const struct field *field = find_field(shape, key);
        if (!field) {
            report_unknown(c, shape, key);
        } else if (field->refusal) {
            point_at_key(check_fail(c, NULL, "%s", field->refusal));
        } else if (!is_absent(c, field, item)) {
            /* A reference may expand to nothing, which then means what a blank that is written out does. */
            struct shape its_shape = *field->shape;
            its_shape.may_be_blank = field->blank_is_absent;
            AUTO_JSON json_t *value = shape_decode(c, &its_shape, item);
            if (field->shape->kind == SHAPE_RAW || !is_absent(&(struct check){ 0 }, field, value))
                json_object_set(object, key, value);
        }
        check_leave(c, mark);
    }
    for (const struct field *field = shape->fields; field->name; field++) {
        if (field->required && is_absent(c, field, json_object_get(pairs, field->name)))
            check_fail(c, field->name, "%s is required", field->name);
        if (field->fallback && !json_object_get(object, field->name))
            json_object_set_new(object, field->name, json_loads(field->fallback, JSON_DECODE_ANY, NULL));
    }
    return object;
}

static json_t *decode_any(struct check *c, json_t *value)
{
    if (json_is_array(value))
        return decode_list(c, &shape_any, value);
    if (json_is_object(value))
        return decode_map(c, &shape_any, value);
    if (json_is_string(value))
        return decode_adopting(c, json_string_value(value)) ?: json_null();
    return json_incref(value);
}

static json_t *decode_kind(struct check *c, const struct shape *shape, json_t *value)
{
    if (shape->shorthand && json_is_string(value)) {
        AUTO_JSON json_t *text = shape_decode(c, shape->shorthand, value);
        return json_is_null(text) ? json_null() : shape->widen(text);
    }
    switch (shape->kind) {
    case SHAPE_TEXT: {
        if (!json_is_string(value))
            return mismatch(c, shape, value);
        AUTO_FREE char *text = decode_text(c, shape, json_string_value(value), false);
        return text ? json_string(text) : json_null();
    }
    case SHAPE_LIST:
        return json_is_array(value) ? decode_list(c, shape, value) : mismatch(c, shape, value);
    case SHAPE_MAP:
        return json_is_object(value) ? decode_map(c, shape, value) : mismatch(c, shape, value);
    case SHAPE_OBJECT:
        return json_is_object(value) ? decode_object(c, shape, value) : mismatch(c, shape, value);
    case SHAPE_ANY:
        return decode_any(c, value);
    case SHAPE_RAW:
        return json_incref(value);
    default:
        return decode_scalar(c, shape, value);
    }
}

json_t *shape_decode(struct check *c, const struct shape *shape, json_t *value)
{
    size_t errors = c->errors;
    bool no_nulls = c->no_nulls;
    c->no_nulls |= shape->no_nulls;
    json_t *decoded = decode_kind(c, shape, value);
    bool sound = c->errors == errors && c->bytes <= KIT_SIZE_LIMIT;
    if (shape->check && !json_is_null(decoded) && (sound || shape->check_always))
        shape->check(c, decoded);
    c->no_nulls = no_nulls;
    return decoded;
}
