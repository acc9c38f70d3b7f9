#include "credential/rule.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "credential/oauth_message.h"
#include "policy/inject.h"
#include "policy/override.h"

int credential_host_parse(const char *text, struct host_pattern *ret, struct error *err)
{
    const char *problem = host_pattern_parse(text ?: "", ret);
    return problem ? error_set(err, -EINVAL, "cannot send a credential to \"%s\": %s", text ?: "", problem) : 0;
}

bool credential_host_matches(const struct host_pattern *pattern, const char *host, uint16_t port)
{
    if (pattern->port && pattern->port != port)
        return false;
    /* The usual case, a plain name, needs no parsing. */
    if (pattern->kind == PATTERN_NAME && !strchr(pattern->host.name, '*')) {
        struct slice name = slice_of(host);
        if (name.len > 0 && host[name.len - 1] == '.')
            name.len--;
        return slice_is_nocase(name, pattern->host.name);
    }
    struct host_pattern one = { .bits = ADDRESS_BITS };
    if (!host_parse(slice_of(host), &one.host))
        return false;
    one.kind = one.host.is_address ? PATTERN_RANGE : PATTERN_NAME;
    return host_patterns_overlap(pattern, &one);
}

static int set_header_name(struct credential_rule *rule, const char *name, struct error *err)
{
    /* These frame or route the request, so a Kit could use them to get around the network rules. */
    static const char *const reserved[] = {
        "host",    "content-length", "transfer-encoding", "connection",       "upgrade", "te",
        "trailer", "expect",         "keep-alive",        "proxy-connection",
    };
    size_t len = strlen(name);
    if (len > CREDENTIAL_MAX_HEADER_NAME)
        return error_set(err, -EINVAL, "a header name passes the limit of %d bytes", CREDENTIAL_MAX_HEADER_NAME);
    for (size_t i = 0; i < len; i++) {
        if (!isalnum((unsigned char)name[i]) && !strchr("!#$%&'*+-.^_`|~", name[i]))
            return error_set(err, -EINVAL, "\"%s\" is not a header name", name);
        rule->header[i] = (char)tolower((unsigned char)name[i]);
    }
    bool is_reserved = override_of(slice_of(name)) != OVERRIDES_NOTHING;
    TABLE_EACH(header, reserved)
        is_reserved |= streq(rule->header, *header);
    return is_reserved ? error_set(err, -EINVAL, "a credential cannot go in the %s header", name) : 0;
}

int credential_rule_parse(const json_t *declared, struct credential_rule *ret, struct error *err)
{
    struct inject_form form = inject_form_of(declared);
    const char *scheme = json_get_text(declared, "scheme");
    *ret = (struct credential_rule){ .format = form.format, .username = json_get_text(declared, "username") };
    int r = credential_host_parse(json_get_str(declared, "domain"), &ret->host, err);
    if (r < 0 || !form.header)
        return r;
    r = set_header_name(ret, form.header, err);
    if (r < 0)
        return r;

    if (!ret->format)
        return strchr(ret->username, ':') ? error_set(err, -EINVAL, "a Basic username cannot hold a colon") : 0;
    if (*scheme && strcasecmp(scheme, "bearer") != 0)
        return error_set(err, -EINVAL, "the scheme \"%s\" is not supported; use basic, bearer, or a header", scheme);
    if (!oauth_is_token(ret->format) || !strstr(ret->format, "%s"))
        return error_set(err, -EINVAL, "the format \"%s\" must be printable ASCII that holds %%s", ret->format);
    return 0;
}

static char *basic_value(struct slice user, struct slice password)
{
    /* asprintf() would leave copies in the memory that it outgrows. */
    AUTO_BUF struct buf pair = { .secret = true }, value = { .secret = true };
    buf_add(&pair, user.data, user.len);
    buf_add_char(&pair, ':');
    buf_add(&pair, password.data, password.len);
    AUTO_SECRET char *encoded = base64_encode(buf_slice(&pair));
    buf_add_str(&value, "Basic ");
    buf_add_str(&value, encoded);
    return buf_take(&value);
}

char *credential_rule_render(const struct credential_rule *rule, const char *secret)
{
    if (!rule->format)
        return basic_value(slice_of(rule->username), slice_of(secret));
    struct buf value = { .secret = true };
    bool placed = false;
    for (const char *c = rule->format; *c; c++) {
        if (!placed && after_prefix(c, "%s")) {
            buf_add_str(&value, secret);
            placed = true;
            c++;
        } else {
            buf_add_char(&value, *c);
            if (after_prefix(c, "%%"))
                c++;
        }
    }
    return buf_take(&value);
}

char *credential_basic_replace(struct slice authorization, const char *sentinel, const char *secret)
{
    struct slice scheme, user;
    AUTO_BUF struct buf pair = { .secret = true };
    if (!slice_take_field(&authorization, ' ', &scheme) || !slice_is_nocase(scheme, "basic") ||
        !base64_decode(slice_trim(authorization), &pair))
        return NULL;
    struct slice password = buf_slice(&pair);
    if (!slice_take_field(&password, ':', &user))
        return NULL;
    if (slice_is(password, sentinel))
        return basic_value(user, slice_of(secret));
    return slice_is(user, sentinel) ? basic_value(slice_of(secret), password) : NULL;
}

bool credential_basic_holds(struct slice authorization, const char *sentinel)
{
    AUTO_FREE char *replaced = credential_basic_replace(authorization, sentinel, "");
    return replaced;
}
