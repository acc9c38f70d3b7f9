#include "credential/oauth_message.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "credential/rule.h"
#include "policy/path.h"

enum {
    MAX_TOKEN_BYTES = 16 << 10,
    MAX_LIFETIME_SECONDS = 1 << 30,
    EARLY_REFRESH_MS = 60000,
    SHORTEST_SOUGHT = 8, /* a shorter token would be found inside other values by chance */
};

bool oauth_is_token(const char *text)
{
    size_t len = 0;
    while (text[len] >= ' ' && text[len] <= '~')
        len++;
    return len > 0 && len <= MAX_TOKEN_BYTES && !text[len];
}

static void percent_encode(const char *text, struct buf *out)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (isalnum(*c) || strchr("-._~", *c))
            buf_add_char(out, (char)*c);
        else
            buf_printf(out, "%%%02X", *c);
}

/* Strict about names, so that a page or broken JSON is not mistaken for a form. */
static json_t *decode_form(struct slice body)
{
    AUTO_JSON json_t *form = json_object();
    for (struct slice pair, name; slice_take_field(&body, '&', &pair);) {
        if (!memchr(pair.data, '=', pair.len) || !slice_take_field(&pair, '=', &name))
            return NULL;
        for (size_t i = 0; i < name.len; i++)
            if (!isalnum((unsigned char)name.data[i]) && name.data[i] != '_' && name.data[i] != '-' &&
                name.data[i] != '.')
                return NULL;
        AUTO_BUF struct buf value = { .secret = true };
        text_percent_decode(pair, true, &value);
        if (strlen(buf_str(&value)) != value.len || json_get_slice(form, name) ||
            json_set_slice(form, name, json_string(buf_str(&value))) < 0)
            return NULL;
    }
    return json_object_size(form) > 0 ? take_ptr(&form) : NULL;
}

json_t *oauth_decode(struct slice body, bool *ret_json)
{
    body = slice_trim(slice_skip_bom(body));
    bool is_json = body.len > 0 && body.data[0] == '{';
    if (ret_json)
        *ret_json = is_json;
    return is_json ? json_loadb(body.data, body.len, JSON_REJECT_DUPLICATES, NULL) : decode_form(body);
}

void oauth_encode(const json_t *message, bool as_json, struct buf *out)
{
    if (as_json) {
        AUTO_SECRET char *text = json_canonical(message);
        buf_add_str(out, text);
        return;
    }
    const char *separator = "";
    JSON_EACH_KEY(name, value, message) {
        buf_add_str(out, separator);
        percent_encode(name, out);
        buf_add_char(out, '=');
        percent_encode(json_string_value(value) ?: "", out);
        separator = "&";
    }
}

const char *oauth_content_type(bool as_json)
{
    return as_json ? "application/json" : "application/x-www-form-urlencoded";
}

static json_t *oauth_get_field(const json_t *message, const char *name)
{
    json_t *value = json_object_get(message, name);
    const char *dot = strchr(name, '.');
    if (value || !dot || !message)
        return value;
    return oauth_get_field(json_get_slice(message, (struct slice){ name, (size_t)(dot - name) }), dot + 1);
}

void oauth_set_field(json_t *message, const char *name, json_t *owned)
{
    const char *dot = strchr(name, '.');
    if (!dot || !json_is_object(message) || json_object_get(message, name)) {
        json_object_set_new(message, name, owned);
        return;
    }
    struct slice parent = { name, (size_t)(dot - name) };
    if (!json_get_slice(message, parent))
        json_set_slice(message, parent, json_object());
    oauth_set_field(json_get_slice(message, parent), dot + 1, owned);
}

/* In seconds; 0 when it is not stated. Some providers send it as a string. */
static int64_t lifetime_of(const json_t *value)
{
    uint64_t seconds = 0;
    if (!json_is_string(value))
        return (int64_t)MIN(MAX(json_number_value(value), 0), MAX_LIFETIME_SECONDS);
    if (!slice_to_uint(slice_of(json_string_value(value)), MAX_LIFETIME_SECONDS, &seconds))
        return 0;
    return (int64_t)seconds;
}

bool oauth_take_tokens(const json_t *response, const json_t *fields, json_t *login)
{
    json_t *access = oauth_get_field(response, json_get_text(fields, "accessToken"));
    json_t *refresh = oauth_get_field(response, json_get_text(fields, "refreshToken"));
    bool has_refresh = refresh && !json_is_null(refresh) && !streq(json_string_value(refresh), "");
    if (!oauth_is_token(json_string_value(access) ?: "") ||
        (has_refresh && !oauth_is_token(json_string_value(refresh) ?: "")))
        return false;

    int64_t now = realtime_ms();
    int64_t lifetime = lifetime_of(oauth_get_field(response, json_get_text(fields, "expiresIn")));
    json_object_set(login, "access", access);
    if (has_refresh)
        json_object_set(login, "refresh", refresh);
    if (json_get_str(response, "scope"))
        json_object_set(login, "scope", json_object_get(response, "scope"));
    json_object_set_new(login, "obtained", json_integer(now));
    json_object_set_new(login, "expires", json_integer(lifetime ? now + lifetime * 1000 : 0));
    return true;
}

static bool holds(const char *text, const char *token)
{
    if (!token)
        return false;
    if (strlen(token) < SHORTEST_SOUGHT)
        return streq(text, token);
    return strstr(text, token) != NULL;
}

static bool names_a_secret(const char *name)
{
    static const char *const endings[] = { "token", "tokens", "secret", "key", "password", "jwt" };
    size_t len = strlen(name);
    TABLE_EACH(ending, endings)
        if (len >= strlen(*ending) && strcasecmp(name + len - strlen(*ending), *ending) == 0)
            return true;
    return false;
}

/* Clients read the claims of an ID token. Without its signature it proves nothing to anyone else. */
static char *stand_in_for(const char *name, const char *text)
{
    const char *first = strchr(text, '.'), *last = strrchr(text, '.');
    if (streq(name, "id_token") && first && strchr(first + 1, '.') == last)
        return xasprintf("%.*s.cHJveHktbWFuYWdlZA", (int)(last - text), text);
    return xstrdup(PLAIN_SENTINEL);
}

static void conceal_below(json_t *node, const char *name, const json_t *login)
{
    JSON_EACH_KEY(key, child, node)
        conceal_below(child, key, login);
    JSON_EACH(child, node)
        conceal_below(child, name, login);
    const char *text = json_string_value(node);
    if (!text || !*text)
        return;
    if (holds(text, json_get_str(login, "access")) || holds(text, json_get_str(login, "refresh"))) {
        json_string_set(node, PLAIN_SENTINEL);
    } else if (names_a_secret(name)) {
        AUTO_FREE char *stand_in = stand_in_for(name, text);
        json_string_set(node, stand_in);
    }
}

void oauth_conceal(json_t *response, const json_t *oauth, const json_t *login)
{
    /* The access token comes last, so that it wins where one field serves for both. */
    static const char *const tokens[] = { "refreshToken", "accessToken" };
    /* The walk changes strings in place, and `login` shares some with the response. */
    AUTO_JSON json_t *copy = json_deep_copy(response);
    conceal_below(copy, "", login);
    json_object_update(response, copy);
    TABLE_EACH(token, tokens) {
        const char *field = json_get_text(json_object_get(oauth, "responseFields"), *token);
        const json_t *value = oauth_get_field(response, field);
        if (value && !json_is_null(value) && !streq(json_string_value(value), ""))
            oauth_set_field(response, field, json_incref(json_object_get(json_object_get(oauth, "sentinels"), *token)));
    }
}

bool oauth_says_revoked(const json_t *response)
{
    /* The first is the standard's. OpenAI's API has the others, as {"error": {"code"}}. */
    static const char *const codes[] = { "invalid_grant", "refresh_token_expired", "refresh_token_reused",
                                         "refresh_token_invalidated" };
    const char *code = json_get_str(response, "error") ?: json_string_value(oauth_get_field(response, "error.code"));
    TABLE_EACH(known, codes)
        if (streq(code, *known))
            return true;
    return false;
}

json_t *oauth_login_for_proxy(const json_t *login)
{
    bool renewable = json_get_str(login, "refresh");
    json_int_t expires = json_get_int(login, "expires"), obtained = json_get_int(login, "obtained");
    bool is_timed = renewable && obtained > 0 && expires > obtained;
    json_int_t until = is_timed ? expires - MIN((expires - obtained) / 4, EARLY_REFRESH_MS) : 0;
    const char *refresh = json_get_str(login, "refresh");
    return json_pack("{s:s, s:I, s:I, s:s*, s:b, s:s*}", "value", json_get_text(login, "access"), "until", until,
                     "expires", expires, "scope", json_get_str(login, "scope"), "renewable", renewable, "refreshTail",
                     refresh ? refresh + strlen(refresh) / 2 : NULL);
}

static void drop_last_segment(struct buf *path)
{
    const char *slash = memrchr(buf_str(path), '/', path->len);
    if (!slash)
        return;
    path->len = (size_t)(slash - path->data);
    path->data[path->len] = '\0';
}

/* Decoded, without its query, parameters, empty segments and dot segments. */
static char *loose_path(struct slice target)
{
    struct slice path = { "", 0 };
    slice_take_field(&target, '?', &path);
    AUTO_BUF struct buf decoded = { 0 };
    text_percent_decode(path, false, &decoded);
    struct buf out = { 0 };
    for (struct slice rest = buf_slice(&decoded), whole, segment; slice_take_field(&rest, '/', &whole);) {
        if (!slice_take_field(&whole, ';', &segment) || segment.len == 0 || slice_is(segment, "."))
            continue;
        if (slice_is(segment, ".."))
            drop_last_segment(&out);
        else
            buf_printf(&out, "/%.*s", SLICE_ARGS(segment));
    }
    return buf_take(&out);
}

bool oauth_path_matches(const char *path, struct slice target)
{
    AUTO_FREE char *wanted = loose_path(slice_of(path));
    AUTO_STRV struct strv readings = { 0 };
    if (!path_read(target, &readings))
        return true;
    STRV_EACH(reading, &readings) {
        AUTO_FREE char *given = loose_path(slice_of(reading));
        if (strncasecmp(wanted, given, strlen(wanted)) != 0)
            continue;
        /* Rails and others route "/token.json" to "/token". */
        const char *rest = given + strlen(wanted);
        if (!*rest || (*rest == '.' && !strchr(rest, '/')))
            return true;
    }
    return false;
}

json_t *oauth_endpoint(const json_t *oauth, const char *host, json_int_t port, const char *path)
{
    const json_t *declared = json_object_get(oauth, "tokenEndpoint");
    struct host_pattern pattern;
    struct host parsed;
    if (port <= 0 || port > UINT16_MAX || host_pattern_parse(json_get_text(declared, "host"), &pattern) ||
        !host_parse(slice_of(host), &parsed) || !credential_host_matches(&pattern, parsed.name, (uint16_t)port))
        return NULL;
    if (*json_get_text(declared, "path"))
        path = json_get_text(declared, "path");
    AUTO_FREE char *absolute = xasprintf("%s%s", *path == '/' ? "" : "/", path);
    return json_pack("{s:s, s:I, s:s}", "host", parsed.name, "port", port, "path", absolute);
}
