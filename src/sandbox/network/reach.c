#include "sandbox/network/reach.h"

#include "base/alloc.h"
#include "kit/capability.h"
#include "policy/policy.h"
#include "policy/request_rule.h"
#include "sandbox/packages/sources.h"

enum {
    HTTPS_PORT = 443,
};

static const struct {
    const char *option;
    bool allows;
} user_lists[] = { { "allow-host", true }, { "allow-cidr", true }, { "block-host", false }, { "block-cidr", false } };

static bool is_one_host(const struct host_pattern *pattern)
{
    if (pattern->kind == PATTERN_RANGE)
        return pattern->bits == ADDRESS_BITS;
    return pattern->kind == PATTERN_NAME && !strchr(pattern->host.name, '*');
}

/* Whether a bypass holds on every port of `text`. */
static bool is_bypassed(const struct sandbox *sandbox, const struct policy *policy, const char *text)
{
    struct host_pattern pattern, bypassed;
    if (!policy || !text || host_pattern_parse(text, &pattern) || !is_one_host(&pattern) ||
        !policy_check_connection(policy, &pattern.host, pattern.port ?: HTTPS_PORT).bypass)
        return false;
    JSON_EACH(item, json_object_get(sandbox->network, "bypass-host"))
        if (!host_pattern_parse(json_string_value(item), &bypassed) && host_patterns_overlap(&bypassed, &pattern) &&
            (bypassed.port == 0 || bypassed.port == pattern.port))
            return true;
    return false;
}

/* Whether this line of the Kits' surface opens something that stays closed. */
static bool is_without_effect(const char *line, const struct sandbox *sandbox, const struct policy *policy,
                              bool kits_are_closed)
{
    AUTO_GRANT struct grant grant;
    grant_parse(line, &grant);
    if (streq(grant.word[0], "credential") && streq(grant.word[3], "inject"))
        return is_bypassed(sandbox, policy, grant.word[4]);
    if (!streq(grant.word[0], "network") || !grant.word[3] || streq(grant.word[2], "deny"))
        return false;
    if (kits_are_closed)
        return true;
    /* As much of a private range as is open has a line among the user's rules. */
    return policy_kit_allow_effect(grant.word[3]) != KIT_ALLOW_PUBLIC && !streq(grant.word[2], "host");
}

/* The user's allow lifts no bound. Returns whether `start` was added with each bound that holds on its host. */
static bool add_bounded(const struct sandbox *sandbox, const struct policy *policy, const char *text, const char *start,
                        struct strv *lines)
{
    struct host_pattern pattern, bounded;
    if (!policy || host_pattern_parse(text, &pattern) || !is_one_host(&pattern) ||
        !policy_needs_admission(policy, &pattern.host, pattern.port))
        return false;
    size_t before = lines->len;
    JSON_EACH(line, json_object_get(sandbox->plan, "surface")) {
        AUTO_GRANT struct grant grant;
        grant_parse(json_string_value(line), &grant);
        if (streq(grant.word[0], "network") && streq(grant.word[1], "runtime") && !streq(grant.word[2], "deny") &&
            grant.word[4] && !host_pattern_parse(grant.word[3], &bounded) && host_patterns_overlap(&bounded, &pattern))
            strv_add_owned(lines, xasprintf("%s %s %s", start, grant.word[4], grant.word[5]));
    }
    return lines->len > before;
}

static void add_request_rules(const json_t *texts, struct strv *lines)
{
    JSON_EACH(text, texts) {
        struct request_rule rule;
        if (!json_is_string(text) || request_rule_parse(json_string_value(text), &rule))
            continue;
        AUTO_FREE char *host = host_with_port(rule.host.name, rule.port);
        const char *allow = policy_is_host_loopback(&rule.host) ? "host" : "allow";
        strv_add_owned(lines, xasprintf("network runtime %s %s %s %s", allow, host, rule.method, rule.path));
    }
}

static void add_user_rules(const struct sandbox *sandbox, const struct policy *policy, struct strv *lines)
{
    const json_t *user_rules = sandbox->network;
    if (streq(json_get_str(user_rules, "policy"), "allow"))
        strv_add(lines, "network runtime allow *");
    add_request_rules(json_object_get(user_rules, REQUEST_RULE_KEY), lines);
    TABLE_EACH(list, user_lists) {
        JSON_EACH(item, json_object_get(user_rules, list->option)) {
            const char *pattern = json_string_value(item);
            const char *allow = policy_kit_allow_effect(pattern) == KIT_ALLOW_HOST_PORT ? "host" : "allow";
            AUTO_FREE char *line = xasprintf("network runtime %s %s", list->allows ? allow : "deny", pattern);
            if (!list->allows || !add_bounded(sandbox, policy, pattern, line, lines))
                strv_add(lines, line);
        }
    }
}

json_t *reach_surface(const struct sandbox *sandbox)
{
    bool is_offline = sandbox->settings.offline;
    bool kits_are_closed = is_offline || streq(json_get_str(sandbox->network, "policy"), "deny");
    AUTO_JSON json_t *rules = policy_rules(sandbox->plan, "runtime", sandbox->network, is_offline);
    AUTO_POLICY struct policy *policy = NULL;
    AUTO_ERROR struct error ignored = { 0 }; /* without a policy, the lines show more than is open and never less */
    policy_compile(rules, &policy, &ignored);

    AUTO_STRV struct strv lines = { 0 }, sources = { 0 };
    JSON_EACH(line, json_object_get(sandbox->plan, "surface"))
        if (!is_without_effect(json_string_value(line), sandbox, policy, kits_are_closed))
            strv_add(&lines, json_string_value(line));
    if (!kits_are_closed)
        packages_allowed(sandbox->plan, &sources);
    STRV_EACH(host, &sources)
        strv_add_owned(&lines, xasprintf("network runtime allow %s", host));
    if (!is_offline)
        add_user_rules(sandbox, policy, &lines);
    strv_sort_unique(&lines);
    return json_from_strv(&lines);
}
