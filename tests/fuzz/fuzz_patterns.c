/*
 * Input: lines with two host patterns, an authority, a path glob and a request's target. The index and the glob
 * matcher are compared with slow, obvious versions, and a deny must catch whatever the same allow would admit.
 */
#include "fuzz.h"
#include "policy/address.h"
#include "policy/path.h"
#include "policy/policy.h"

enum {
    DEFAULT_PORT = 443,
    MAX_COMPARED_GLOB = 24, /* the obvious matcher backtracks */
    MAX_COMPARED_PATH = 24,
};

static bool parse_pattern(const char *text, struct host_pattern *ret)
{
    struct host_pattern again;
    if (host_pattern_parse(text, ret))
        return false;
    AUTO_FREE char *spelled = host_pattern_text(ret);
    CHECK(!host_pattern_parse(spelled, &again) && again.kind == ret->kind && again.port == ret->port);
    CHECK(again.bits == ret->bits && host_equal(&again.host, &ret->host) && host_patterns_overlap(ret, &again));
    return true;
}

static bool parse_authority(const char *text, struct host *ret, uint16_t *ret_port)
{
    struct host again;
    uint16_t port;
    if (!host_parse_authority(slice_of(text), ret, ret_port))
        return false;
    AUTO_FREE char *spelled = host_with_port(ret->name, *ret_port);
    CHECK(host_parse_authority(slice_of(spelled), &again, &port) && port == *ret_port && host_equal(&again, ret));
    CHECK(again.is_address == ret->is_address && memcmp(&again.address, &ret->address, sizeof again.address) == 0);
    return true;
}

static struct policy *compile(json_t *owned)
{
    AUTO_JSON json_t *rules = owned;
    struct policy *policy;
    CHECK(rules && policy_compile(rules, &policy, &(struct error){ 0 }) >= 0);
    return policy;
}

static bool covers(const struct host_pattern *pattern, const struct host *host, uint16_t port)
{
    if (pattern->port != 0 && pattern->port != port)
        return false;
    if (pattern->kind == PATTERN_RANGE)
        return host->is_address && address_in_range(&host->address, &pattern->host.address, pattern->bits);
    return host_patterns_overlap(pattern,
                                 &(struct host_pattern){ host->is_address ? PATTERN_RANGE : PATTERN_NAME, *host });
}

static void check_hosts(const char *allow_text, const char *deny_text, const char *authority)
{
    struct host_pattern allow, deny;
    struct host host;
    uint16_t port;
    if (!parse_pattern(allow_text, &allow) || !parse_pattern(deny_text, &deny))
        return;
    bool overlap = host_patterns_overlap(&allow, &deny);
    CHECK(overlap == host_patterns_overlap(&deny, &allow));
    if (!parse_authority(authority, &host, &port))
        return;
    port = port ?: DEFAULT_PORT;

    AUTO_POLICY struct policy *policy =
        compile(json_pack("{s:[{s:[s]}], s:[{s:[s]}]}", "allow", "hosts", allow_text, "deny", "hosts", deny_text));
    bool allowed = covers(&allow, &host, port), denied = covers(&deny, &host, port);
    bool passes = policy_check_connection(policy, &host, port).action != POLICY_DENY;
    CHECK(passes == (allowed && !denied && !policy_is_host_loopback(&host)));
    CHECK(overlap || !(allowed && denied));
    CHECK(!passes || policy_check_name(policy, &host).action != POLICY_DENY);
    /* No Kit can open an address that is not public. */
    if (host.is_address && (denied || address_restriction(&host.address)))
        CHECK(policy_check_address(policy, &host, port, false).action == POLICY_DENY);
}

static bool obviously_matches(const char *glob, const char *path)
{
    if (after_prefix(glob, "/**") && (glob[3] == '/' || !glob[3]) && obviously_matches(glob + 3, path))
        return true;
    if (*glob != '*')
        return *glob == *path && (!*glob || obviously_matches(glob + 1, path + 1));
    bool deep = glob[1] == '*';
    return obviously_matches(glob + 1 + deep, path) ||
           (*path && (deep || *path != '/') && obviously_matches(glob, path + 1));
}

static void check_paths(const char *glob_text, const char *target)
{
    AUTO_STRV struct strv glob = { 0 };
    AUTO_STRV struct strv path = { 0 };
    if (policy_path_glob_problem(glob_text) || !path_read(slice_of(target), &path))
        return;
    CHECK(path_read(slice_of(glob_text), &glob));
    bool must = path_must_match(&glob, &path), could = path_could_match(&glob, &path);
    CHECK(could || !must);
    if (strlen(glob.items[0]) <= MAX_COMPARED_GLOB && strlen(path.items[0]) <= MAX_COMPARED_PATH)
        CHECK(obviously_matches(glob.items[0], path.items[0]) ? could : !must);

    /* A second server behind the first reads one of the first's readings, and must find nothing new. */
    AUTO_STRV struct strv onward = { 0 };
    if (!could && path_read(slice_of(path.items[strlen(target) % path.len]), &onward))
        CHECK(!path_could_match(&glob, &onward));
}

void fuzz(struct slice input)
{
    AUTO_FREE char *allow = take_text(&input, '\n');
    AUTO_FREE char *deny = take_text(&input, '\n');
    AUTO_FREE char *authority = take_text(&input, '\n');
    AUTO_FREE char *glob = take_text(&input, '\n');
    AUTO_FREE char *target = take_text(&input, '\n');
    check_hosts(allow, deny, authority);
    check_paths(glob, target);
}
