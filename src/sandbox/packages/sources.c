#include "sandbox/packages/sources.h"

#include "base/alloc.h"
#include "policy/address.h"
#include "policy/policy.h"

enum {
    HOST_LIMIT = 32,
};

static const char *const phases[] = { "install", "runtime" };

static json_t *entries(const json_t *plan, const char *phase, const char *list)
{
    return json_object_get(json_object_get(json_object_get(plan, "network"), phase), list);
}

/* A login in the URL is dropped, so that it is never shown or stored. */
static bool parse_source(struct slice url, struct host *ret, uint16_t *ret_port)
{
    bool secure = slice_take_prefix(&url, "https://");
    if (!secure && !slice_take_prefix(&url, "http://"))
        return false;
    struct slice authority = { 0 };
    slice_take_field(&url, '/', &authority);
    const char *at = authority.len > 0 ? memrchr(authority.data, '@', authority.len) : NULL;
    if (at)
        slice_take(&authority, (size_t)(at + 1 - authority.data), &url);
    if (!host_parse_authority(authority, ret, ret_port))
        return false;
    *ret_port = *ret_port ?: secure ? 443 : 80;
    return true;
}

static const char *bounding_kit(const json_t *plan, const char *authority)
{
    struct host_pattern source, bounded;
    host_pattern_parse(authority, &source);
    TABLE_EACH(phase, phases)
        JSON_EACH(entry, entries(plan, *phase, "allow"))
            JSON_EACH(host, json_object_get(entry, "hosts"))
                if (json_object_get(entry, "methods") && !host_pattern_parse(json_string_value(host), &bounded) &&
                    host_patterns_overlap(&source, &bounded))
                    return json_get_text(entry, "kit");
    return NULL;
}

static bool may_allow(const json_t *plan, const struct host *host, const char *authority)
{
    const char *kit = bounding_kit(plan, authority);
    if (policy_is_host_loopback(host) || (host->is_address && address_restriction(&host->address)))
        notice("the package source %s stays closed, because it is not public; 'kitbox network proxy SANDBOX "
               "--allow-host %s' opens it",
               authority, authority);
    else if (kit)
        notice("the package source %s keeps the bounds that the Kit %s sets", authority, kit);
    else
        return true;
    return false;
}

int packages_hosts(struct slice answer, const json_t *plan, struct strv *hosts, struct error *err)
{
    AUTO_STRV struct strv seen = { 0 };
    for (struct slice line; slice_take_field(&answer, '\n', &line);) {
        struct host host;
        uint16_t port;
        if (!parse_source(slice_trim(line), &host, &port))
            continue;
        AUTO_FREE char *authority = host_with_port(host.name, port);
        if (strv_contains(&seen, authority))
            continue;
        if (seen.len == HOST_LIMIT)
            return error_refuse(err, "the workload names more package sources than the limit of %d", HOST_LIMIT);
        strv_add(&seen, authority);
        if (may_allow(plan, &host, authority))
            strv_add(hosts, authority);
    }
    strv_sort_unique(hosts);
    return 0;
}

void packages_allow(json_t *plan, const struct strv *hosts)
{
    if (hosts->len == 0)
        return;
    TABLE_EACH(phase, phases)
        json_array_append_new(
            entries(plan, *phase, "allow"),
            json_pack("{s:o, s:s, s:b}", "hosts", json_from_strv(hosts), "kit", "--allow-packages", "packages", true));
}

void packages_allowed(const json_t *plan, struct strv *hosts)
{
    JSON_EACH(entry, entries(plan, "runtime", "allow"))
        if (json_get_bool(entry, "packages"))
            json_to_strv(json_object_get(entry, "hosts"), hosts);
}
