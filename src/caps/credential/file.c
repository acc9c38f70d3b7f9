#include "caps/credential/file.h"

#include "base/alloc.h"

/* The year 2100, in ms. A sentinel does not expire: the host renews the token behind it. */
#define SENTINEL_EXPIRY 4102444800000LL

static json_t *placeholder_table(const struct credential_values *values)
{
    json_t *scopes = json_array();
    for (struct slice rest = slice_of(values->scope), scope; slice_take_field(&rest, ' ', &scope);)
        if (scope.len > 0)
            json_array_append_new(scopes, json_stringn(scope.data, scope.len));
    return json_pack("{s:s, s:s, s:I, s:o, s:s?}", ".AccessToken", values->access_token, ".RefreshToken",
                     values->refresh_token, ".ExpiresAt", SENTINEL_EXPIRY, ".Scopes", scopes, ".PrimaryApiKey",
                     values->api_key);
}

static void add_as_text(struct buf *out, const json_t *value)
{
    AUTO_STRV struct strv words = { 0 };
    json_to_strv(value, &words);
    AUTO_FREE char *joined = strv_join(&words, " ");
    if (json_is_integer(value))
        buf_printf(out, "%lld", json_integer_value(value));
    else
        buf_add_str(out, json_string_value(value) ?: joined);
}

/* A placeholder that stands alone keeps its type. A null result means that the value is left out. */
static int substitute_text(const char *text, const json_t *table, json_t **ret, struct error *err)
{
    AUTO_BUF struct buf out = { 0 };
    const char *rest = text;
    for (const char *open, *close; (open = strstr(rest, "{{")) && (close = strstr(open, "}}")); rest = close + 2) {
        struct slice name = slice_trim((struct slice){ open + 2, (size_t)(close - open - 2) });
        json_t *value = json_get_slice(table, name);
        if (!value)
            return error_set(err, -EINVAL, "unknown placeholder {{%.*s}}", SLICE_ARGS(name));
        if (json_is_null(value) || (open == text && !close[2])) {
            *ret = json_is_null(value) ? NULL : json_incref(value);
            return 0;
        }
        buf_add(&out, rest, (size_t)(open - rest));
        add_as_text(&out, value);
    }
    buf_add_str(&out, rest);
    *ret = json_string(buf_str(&out));
    return 0;
}

static int substitute(json_t *node, const json_t *table, json_t **ret, struct error *err)
{
    if (json_is_string(node))
        return substitute_text(json_string_value(node), table, ret, err);
    AUTO_JSON json_t *result = json_is_object(node)  ? json_object()
                               : json_is_array(node) ? json_array()
                                                     : json_incref(node);
    JSON_EACH_KEY(key, child, node) {
        json_t *value = NULL;
        int r = substitute(child, table, &value, err);
        if (r < 0)
            return r;
        if (value)
            json_object_set_new(result, key, value);
    }
    JSON_EACH(child, node) {
        json_t *value = NULL;
        int r = substitute(child, table, &value, err);
        if (r < 0)
            return r;
        if (value)
            json_array_append_new(result, value);
    }
    *ret = take_ptr(&result);
    return 0;
}

static void toml_string(struct buf *out, const char *text)
{
    buf_add_char(out, '"');
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            buf_printf(out, "\\u%04X", *c);
        else
            buf_printf(out, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    }
    buf_add_char(out, '"');
}

static void toml_key(struct buf *out, const char *key)
{
    if (*key && !key[strspn(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-")])
        buf_add_str(out, key);
    else
        toml_string(out, key);
}

/* TOML has no null, so nulls are left out. */
static void toml_value(struct buf *out, const json_t *value)
{
    if (json_is_string(value)) {
        toml_string(out, json_string_value(value));
    } else if (json_is_array(value) || json_is_object(value)) {
        const char *separator = "";
        buf_add_char(out, json_is_array(value) ? '[' : '{');
        JSON_EACH(item, value) {
            if (json_is_null(item))
                continue;
            buf_add_str(out, separator);
            toml_value(out, item);
            separator = ", ";
        }
        JSON_EACH_KEY(key, item, value) {
            if (json_is_null(item))
                continue;
            buf_add_str(out, separator);
            toml_key(out, key);
            buf_add_str(out, " = ");
            toml_value(out, item);
            separator = ", ";
        }
        buf_add_char(out, json_is_array(value) ? ']' : '}');
    } else {
        AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY);
        buf_add_str(out, text ?: "");
    }
}

/* A table's own values must come before its first sub-table. */
static void toml_table(struct buf *out, const json_t *table, const char *path)
{
    JSON_EACH_KEY(key, value, table) {
        if (json_is_object(value) || json_is_null(value))
            continue;
        toml_key(out, key);
        buf_add_str(out, " = ");
        toml_value(out, value);
        buf_add_char(out, '\n');
    }
    JSON_EACH_KEY(key, value, table) {
        if (!json_is_object(value))
            continue;
        AUTO_BUF struct buf below = { 0 };
        buf_printf(&below, "%s%s", path, *path ? "." : "");
        toml_key(&below, key);
        buf_printf(out, "%s[%s]\n", out->len ? "\n" : "", buf_str(&below));
        toml_table(out, value, buf_str(&below));
    }
}

int credential_file_render(const json_t *file, const struct credential_values *values, struct buf *out,
                           struct error *err)
{
    json_t *structure = json_object_get(file, "structure");
    AUTO_JSON json_t *table = placeholder_table(values), *document = NULL;
    int r = json_is_object(structure) ? substitute(structure, table, &document, err) : 0;
    if (r < 0)
        return r;
    if (streq(json_get_str(file, "format"), "toml")) {
        toml_table(out, document, "");
    } else {
        AUTO_FREE char *text = json_dumps(document, JSON_INDENT(2));
        buf_printf(out, "%s\n", text ?: "{}");
    }
    return 0;
}
