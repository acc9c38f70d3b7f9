#include "sandbox/blocked/caution.h"

#include "base/alloc.h"
#include "kit/capability.h"
#include "policy/address.h"
#include "sandbox/network/attempt.h"

static char *caution_for_address(const struct host *address)
{
    const char *restriction = address_restriction(&address->address);
    if (attempt_is_own_address(address))
        return xstrdup("opens a port of this machine");
    return restriction ? xasprintf("opens an address that is not public (%s)", restriction) : NULL;
}

static char *caution_for_place(const struct need *need)
{
    if (need->kind == NEED_BYPASS)
        return xstrdup("leaves traffic unread, so it could name another site");
    if (need->kind == NEED_NAME)
        return xstrdup("opens a name of a private network");
    if (need->kind == NEED_ADDRESS)
        return caution_for_address(&need->address) ?: xstrdup("opens an address that this machine had");
    if (policy_is_host_loopback(&need->host))
        return xstrdup("opens a port of this machine");
    return need->host.is_address ? caution_for_address(&need->host) : NULL;
}

/* "/docs/%2e%2e/admin" seems to lie within /docs. */
static bool climbs(const char *path)
{
    AUTO_STRV struct strv readings = { 0 };
    path_read(slice_of(path), &readings);
    STRV_EACH(reading, &readings) {
        struct slice rest = slice_of(reading);
        for (struct slice segment; slice_take_field(&rest, '/', &segment);)
            if (slice_is(segment, ".."))
                return true;
    }
    return false;
}

char *caution_for(const struct need *need)
{
    AUTO_FREE char *place = caution_for_place(need);
    if (need->kind != NEED_REQUEST || !climbs(need->request.path))
        return take_ptr(&place);
    return xasprintf("%s%smay lead to another path, through a '..'", place ?: "", place ? "; " : "");
}

static bool covers(const char *text, const struct need *need)
{
    struct host_pattern pattern, ours;
    return text && !host_pattern_parse(text, &pattern) && !host_pattern_parse(need->host.name, &ours) &&
           host_patterns_overlap(&pattern, &ours) && (pattern.port == 0 || pattern.port == need->port);
}

char *caution_about_credential(const struct sandbox *sandbox, const struct need *need)
{
    if (need->kind == NEED_RECORDS || need->kind == NEED_BYPASS)
        return NULL;
    JSON_EACH(line, json_object_get(sandbox->plan, "surface")) {
        AUTO_GRANT struct grant grant;
        grant_parse(json_string_value(line), &grant);
        bool is_sent = streq(grant.word[3], "inject") || streq(grant.word[3], "oauth-resource");
        if (streq(grant.word[0], "credential") && is_sent && covers(grant.word[4], need))
            return xasprintf("sends your %s credential", grant.word[2]);
    }
    return NULL;
}
