#include "proxy/upstream.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "base/env.h"
#include "base/text.h"

static char *authorization_line(struct slice user_info)
{
    AUTO_BUF struct buf login = { .secret = true };
    text_percent_decode(user_info, false, &login);
    if (!memchr(user_info.data, ':', user_info.len))
        buf_add_char(&login, ':');
    AUTO_SECRET char *encoded = base64_encode(buf_slice(&login));
    return JOIN_SECRET("Proxy-Authorization: Basic ", encoded, "\r\n");
}

void upstream_parse(const char *url, struct upstream *ret)
{
    struct slice rest = slice_trim(slice_of(url)), authority = { "", 0 }, user_info;
    const char *scheme_end = memmem(rest.data, rest.len, "://", 3);
    struct slice scheme = slice_of("http://");
    if (scheme_end)
        slice_take(&rest, (size_t)(scheme_end - rest.data) + 3, &scheme);

    const char *at = memrchr(rest.data, '@', rest.len);
    bool has_login = at && slice_take(&rest, (size_t)(at - rest.data), &user_info);
    slice_take_prefix(&rest, "@");
    slice_take_field(&rest, '/', &authority);

    *ret = (struct upstream){ .authorization = has_login ? authorization_line(user_info) : xstrdup("") };
    if (!slice_is_nocase(scheme, "http://"))
        ret->problem = "kitbox can use only an http:// proxy";
    else if (!host_parse_authority(authority, &ret->proxy.host, &ret->proxy.port))
        ret->problem = "it is not http://HOST:PORT";
    if (ret->proxy.port == 0)
        ret->proxy.port = PORT_HTTP;
}

static bool pattern_covers(const char *prefix, struct slice entry, const struct target *target)
{
    AUTO_FREE char *text = xasprintf("%s%.*s", prefix, SLICE_ARGS(entry));
    struct host_pattern pattern, host;
    return !host_pattern_parse(text, &pattern) && !host_pattern_parse(target->host.name, &host) &&
           (pattern.port == 0 || pattern.port == target->port) && host_patterns_overlap(&pattern, &host);
}

/* As in curl: a name also covers everything below it, and a leading dot changes nothing. */
bool upstream_is_exempt(const char *no_proxy, const struct target *target)
{
    for (const char *at = no_proxy; *at; at += strspn(at, ", \t\r\n")) {
        struct slice entry = { at, strcspn(at, ", \t\r\n") };
        at += entry.len;
        if (!slice_take_prefix(&entry, "*."))
            slice_take_prefix(&entry, ".");
        if (entry.len > 0 && (pattern_covers("", entry, target) || pattern_covers("**.", entry, target)))
            return true;
    }
    return false;
}

/* The name of the first of the two variables that has a value, or null. */
static const char *first_set(enum env_variable first, enum env_variable second, const char **ret_value)
{
    enum env_variable chosen = env_nonempty(first) ? first : second;
    *ret_value = env_nonempty(chosen);
    return *ret_value ? env_name(chosen) : NULL;
}

const struct upstream *upstream_for(const struct target *target, bool plain_http)
{
    static struct upstream parsed[2];
    const char *url, *exempt;
    const char *variable = plain_http ? first_set(ENV_http_proxy, ENV_HTTP_PROXY, &url)
                                      : first_set(ENV_https_proxy, ENV_HTTPS_PROXY, &url);
    if (!variable)
        variable = first_set(ENV_all_proxy, ENV_ALL_PROXY, &url);
    if (!variable || policy_is_host_loopback(&target->host))
        return NULL;
    if (first_set(ENV_no_proxy, ENV_NO_PROXY, &exempt) && upstream_is_exempt(exempt, target))
        return NULL;

    struct upstream *upstream = &parsed[plain_http];
    if (!upstream->variable) {
        upstream_parse(url, upstream);
        upstream->variable = variable;
    }
    return upstream;
}
