#include "store/codec.h"

#include "base/alloc.h"

#define FIELDS_EACH(field, fields) for (const struct codec_field *field = (fields); field->key; field++)

/* Any LIST_TYPE(). Its two members are copied in and out, because their real types differ. */
struct any_list {
    char *items;
    size_t len;
};

static struct any_list list_at(const void *place)
{
    struct any_list list;
    memcpy(&list, place, sizeof list);
    return list;
}

static void *make_list(void *place, size_t len, size_t item_size)
{
    struct any_list list = { len > 0 ? xcalloc(len, item_size) : NULL, len };
    memcpy(place, &list, sizeof list);
    return list.items;
}

static json_t *encode_texts(const struct strv *texts)
{
    json_t *array = json_array();
    STRV_EACH(text, texts)
        json_array_append_new(array, json_string_nocheck(text));
    return array;
}

static json_t *encode_records(const struct codec_field *field, struct any_list list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list.len; i++)
        json_array_append_new(array, codec_encode(field->fields, list.items + i * field->size));
    return array;
}

/* Null for a value that is absent. */
static json_t *encode_field(const struct codec_field *field, const void *place)
{
    switch (field->type) {
    case CODEC_TEXT:
        return json_string_nocheck(*(char *const *)place);
    case CODEC_TEXTS:
        return ((const struct strv *)place)->len > 0 || field->required ? encode_texts(place) : NULL;
    case CODEC_FLAG:
        return *(const bool *)place || field->required ? json_boolean(*(const bool *)place) : NULL;
    case CODEC_FALSE:
        return *(const bool *)place ? json_false() : NULL;
    case CODEC_OPTIONAL_FLAG: {
        const struct optional_flag *flag = place;
        return flag->is_set ? json_boolean(flag->value) : NULL;
    }
    case CODEC_NUMBER:
        return *(const int64_t *)place || field->required ? json_integer(*(const int64_t *)place) : NULL;
    case CODEC_OPTIONAL_NUMBER: {
        const struct optional_number *number = place;
        return number->is_set ? json_integer(number->value) : NULL;
    }
    case CODEC_CHOICE:
        return *(const unsigned *)place ? json_string(field->choices[*(const unsigned *)place]) : NULL;
    case CODEC_TEXT_MAP:
    case CODEC_OBJECT: {
        json_t *object = *(json_t *const *)place;
        return json_object_size(object) > 0 || field->required ? json_incref(object) : NULL;
    }
    case CODEC_RECORD: {
        AUTO_JSON json_t *object = codec_encode(field->fields, place);
        return json_object_size(object) > 0 ? take_ptr(&object) : NULL;
    }
    case CODEC_RECORDS:
        return list_at(place).len > 0 || field->required ? encode_records(field, list_at(place)) : NULL;
    }
    return NULL;
}

json_t *codec_encode(const struct codec_field *fields, const void *record)
{
    json_t *object = json_object();
    FIELDS_EACH(field, fields) {
        json_t *value = encode_field(field, (const char *)record + field->offset);
        if (value)
            json_object_set_new(object, field->key, value);
    }
    return object;
}

static bool holds_only_texts(const json_t *container)
{
    JSON_EACH(item, container)
        if (!json_is_string(item))
            return false;
    JSON_EACH_KEY(key, value, container)
        if (!json_is_string(value))
            return false;
    return true;
}

/* 0 when `value` is none of the choices. */
static unsigned choice_of(const struct codec_field *field, const json_t *value)
{
    for (unsigned i = 1; field->choices[i]; i++)
        if (streq(field->choices[i], json_string_value(value)))
            return i;
    return 0;
}

static bool accepts(const struct codec_field *field, const json_t *value)
{
    switch (field->type) {
    case CODEC_TEXT:
        return json_is_string(value);
    case CODEC_TEXTS:
        return json_is_array(value) && holds_only_texts(value);
    case CODEC_FLAG:
    case CODEC_OPTIONAL_FLAG:
        return json_is_boolean(value);
    case CODEC_FALSE:
        return json_is_false(value);
    case CODEC_NUMBER:
    case CODEC_OPTIONAL_NUMBER:
        return json_is_integer(value) && json_integer_value(value) >= 0;
    case CODEC_CHOICE:
        return choice_of(field, value) > 0;
    case CODEC_TEXT_MAP:
        return json_is_object(value) && holds_only_texts(value);
    case CODEC_OBJECT:
    case CODEC_RECORD:
        return json_is_object(value);
    case CODEC_RECORDS:
        return json_is_array(value);
    }
    return false;
}

static int decode_records(const struct codec_field *field, const json_t *array, void *place, struct error *err)
{
    char *items = make_list(place, json_array_size(array), field->size);
    JSON_EACH(item, array) {
        int r = codec_decode(field->fields, item, items + item_index * field->size, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* `field` accepts `value`. */
static int decode_field(const struct codec_field *field, json_t *value, void *place, struct error *err)
{
    switch (field->type) {
    case CODEC_TEXT:
        *(char **)place = xstrdup(json_string_value(value));
        break;
    case CODEC_TEXTS:
        json_to_strv(value, place);
        break;
    case CODEC_FLAG:
        *(bool *)place = json_is_true(value);
        break;
    case CODEC_FALSE:
        *(bool *)place = true;
        break;
    case CODEC_OPTIONAL_FLAG:
        *(struct optional_flag *)place = (struct optional_flag){ true, json_is_true(value) };
        break;
    case CODEC_NUMBER:
        *(int64_t *)place = json_integer_value(value);
        break;
    case CODEC_OPTIONAL_NUMBER:
        *(struct optional_number *)place = (struct optional_number){ true, json_integer_value(value) };
        break;
    case CODEC_CHOICE:
        *(unsigned *)place = choice_of(field, value);
        break;
    case CODEC_TEXT_MAP:
    case CODEC_OBJECT:
        *(json_t **)place = json_incref(value);
        break;
    case CODEC_RECORD:
        return codec_decode(field->fields, value, place, err);
    case CODEC_RECORDS:
        return decode_records(field, value, place, err);
    }
    return 0;
}

static int decode_member(const struct codec_field *fields, const char *key, json_t *value, void *record,
                         struct error *err)
{
    bool is_known = false;
    FIELDS_EACH(field, fields) {
        if (!streq(field->key, key))
            continue;
        is_known = true;
        if (!accepts(field, value))
            continue;
        int r = decode_field(field, value, (char *)record + field->offset, err);
        return r < 0 ? error_wrap(err, r, "%s", key) : 0;
    }
    if (is_known)
        return error_set(err, -EBADMSG, "%s has a value that it cannot have", key);
    return error_set(err, -ENOTSUP, "%s is unknown", key);
}

int codec_decode(const struct codec_field *fields, const json_t *stored, void *record, struct error *err)
{
    if (!json_is_object(stored))
        return error_set(err, -EBADMSG, "it is no JSON object");
    FIELDS_EACH(field, fields)
        if (field->required && !json_object_get(stored, field->key))
            return error_set(err, -EBADMSG, "%s is missing", field->key);
    JSON_EACH_KEY(key, value, stored) {
        int r = decode_member(fields, key, value, record, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static void copy_field(const struct codec_field *field, const void *from, void *to)
{
    switch (field->type) {
    case CODEC_TEXT:
        *(char **)to = *(char *const *)from ? xstrdup(*(char *const *)from) : NULL;
        break;
    case CODEC_TEXTS:
        STRV_EACH(text, (const struct strv *)from)
            strv_add(to, text);
        break;
    case CODEC_FLAG:
    case CODEC_FALSE:
        *(bool *)to = *(const bool *)from;
        break;
    case CODEC_OPTIONAL_FLAG:
        *(struct optional_flag *)to = *(const struct optional_flag *)from;
        break;
    case CODEC_NUMBER:
        *(int64_t *)to = *(const int64_t *)from;
        break;
    case CODEC_OPTIONAL_NUMBER:
        *(struct optional_number *)to = *(const struct optional_number *)from;
        break;
    case CODEC_CHOICE:
        *(unsigned *)to = *(const unsigned *)from;
        break;
    case CODEC_TEXT_MAP:
    case CODEC_OBJECT:
        *(json_t **)to = json_deep_copy(*(json_t *const *)from);
        break;
    case CODEC_RECORD:
        codec_copy(field->fields, from, to);
        break;
    case CODEC_RECORDS: {
        struct any_list list = list_at(from);
        char *items = make_list(to, list.len, field->size);
        for (size_t i = 0; i < list.len; i++)
            codec_copy(field->fields, list.items + i * field->size, items + i * field->size);
        break;
    }
    }
}

void codec_copy(const struct codec_field *fields, const void *from, void *to)
{
    FIELDS_EACH(field, fields)
        copy_field(field, (const char *)from + field->offset, (char *)to + field->offset);
}

static void free_records(const struct codec_field *field, struct any_list list)
{
    for (size_t i = 0; i < list.len; i++)
        codec_free(field->fields, list.items + i * field->size);
    free(list.items);
}

void codec_free(const struct codec_field *fields, void *record)
{
    FIELDS_EACH(field, fields) {
        void *place = (char *)record + field->offset;
        if (field->type == CODEC_TEXT)
            free(*(char **)place);
        else if (field->type == CODEC_TEXTS)
            strv_free(place);
        else if (field->type == CODEC_TEXT_MAP || field->type == CODEC_OBJECT)
            json_decref(*(json_t **)place);
        else if (field->type == CODEC_RECORD)
            codec_free(field->fields, place);
        else if (field->type == CODEC_RECORDS)
            free_records(field, list_at(place));
    }
}
