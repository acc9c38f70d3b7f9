#include "compose/narrow.h"

#include "base/alloc.h"
#include "compose/gate.h"
#include "compose/plan.h"
#include "kit/capability.h"
#include "policy/host.h"

static const char *const phases[] = { "install", "runtime" };

static bool has_type(const json_t *request, const char *type)
{
    return streq(json_get_str(request, "type"), type);
}

static json_t *surface_of_one(const json_t *request)
{
    AUTO_JSON json_t *requests = json_pack("[O]", request);
    return surface_of(requests);
}

bool request_grants(const json_t *request)
{
    AUTO_JSON json_t *surface = surface_of_one(request);
    return json_array_size(surface) > 0;
}

bool request_is_live(const json_t *request)
{
    const struct capability_type *type = capability_find(json_get_str(request, "type"));
    return type && type->live;
}

json_t *request_essence(const json_t *request)
{
    json_t *config = json_deep_copy(json_object_get(request, "config"));
    JSON_EACH_KEY(stage, steps, has_type(request, SANDBOX_TYPE("lifecycle@1")) ? config : NULL)
        JSON_EACH(step, steps)
            json_object_del(step, "at");
    return json_pack("{ss so*}", "type", json_get_text(request, "type"), "config", config);
}

/* Whether `requests` grant all that `request` does. */
static bool is_within(const json_t *request, const json_t *requests)
{
    AUTO_JSON json_t *granted = surface_of(requests), *asked = surface_of_one(request);
    AUTO_JSON json_t *changes = gate_compare(granted, asked, false);
    return !gate_widens(changes);
}

static json_t *common_requests(const json_t *current, const json_t *next)
{
    json_t *kept = json_array();
    JSON_EACH(request, current)
        if (is_within(request, next))
            json_array_append(kept, request);
    JSON_EACH(request, next)
        if (is_within(request, current) && !is_within(request, kept))
            json_array_append(kept, request);
    return kept;
}

static json_t *entries_in(const json_t *network, const char *phase, const char *verdict)
{
    return json_object_get(json_object_get(network, phase), verdict);
}

static json_t *empty_network(void)
{
    return json_pack("{s{s[] s[]} s{s[] s[]}}", "install", "allow", "deny", "runtime", "allow", "deny");
}

static json_t *as_request(json_t *owned_network)
{
    return json_pack("{ss so}", "type", SANDBOX_TYPE("network-policy@2"), "config", owned_network);
}

static void add_rule(json_t *rules, const char *phase, const json_t *entry, json_t *host, json_t *method, json_t *path)
{
    AUTO_JSON json_t *rule = json_copy((json_t *)entry);
    json_object_set_new(rule, "hosts", json_pack("[O]", host));
    if (method)
        json_object_set_new(rule, "methods", json_pack("[O]", method));
    if (path)
        json_object_set_new(rule, "paths", json_pack("[O]", path));
    AUTO_JSON json_t *request = as_request(json_pack("{s{s[O]}}", phase, "allow", rule));
    AUTO_JSON json_t *lines = surface_of_one(request);
    json_object_set(rules, json_string_value(json_array_get(lines, 0)), rule);
}

/* The Kits' allows, split so that each is one line of a surface: {line: entry}. */
static json_t *allow_rules(const json_t *plan, const char *phase)
{
    json_t *rules = json_object();
    JSON_EACH(entry, entries_in(json_object_get(plan, "network"), phase, "allow")) {
        const json_t *methods = json_object_get(entry, "methods"), *paths = json_object_get(entry, "paths");
        if (json_get_bool(entry, "packages"))
            continue;
        JSON_EACH(host, json_object_get(entry, "hosts"))
            for (size_t i = 0; i < MAX(json_array_size(methods), 1); i++)
                for (size_t k = 0; k < MAX(json_array_size(paths), 1); k++)
                    add_rule(rules, phase, entry, host, json_array_get(methods, i), json_array_get(paths, k));
    }
    return rules;
}

static json_t *lines_of(const json_t *rules)
{
    json_t *lines = json_array();
    JSON_EACH_KEY(line, rule, rules)
        json_array_append_new(lines, json_string(line));
    return lines;
}

/* Adds to `common` each of `rules` that `others` cover. */
static void add_covered(json_t *common, const json_t *rules, const json_t *others, bool user_allows)
{
    AUTO_JSON json_t *ours = lines_of(rules), *theirs = lines_of(others);
    AUTO_JSON json_t *changes = gate_compare(theirs, ours, user_allows), *covered = json_copy((json_t *)rules);
    JSON_EACH(change, changes)
        if (json_get_bool(change, "widens"))
            json_object_del(covered, json_get_text(change, "grant"));
    json_object_update_missing(common, covered);
}

/* {host: Kit} for each host that `rules` bound by method or path. */
static void add_bounded(json_t *bounded, const json_t *rules)
{
    JSON_EACH_KEY(line, rule, rules)
        if (json_object_get(rule, "methods"))
            json_object_set(bounded, json_string_value(json_array_get(json_object_get(rule, "hosts"), 0)),
                            json_object_get(rule, "kit"));
}

static char *on_every_port(const char *host)
{
    struct host_pattern pattern;
    if (host_pattern_parse(host, &pattern))
        return xstrdup(host);
    pattern.port = 0;
    return host_pattern_text(&pattern);
}

/*
 * Where the user's own rules open a host, a Kit's bound is all that holds it back, and on every port. One that is lost
 * becomes a deny.
 */
static void deny_unbounded(json_t *denies, const json_t *before, const json_t *after, const json_t *common)
{
    AUTO_JSON json_t *lost = json_object(), *still = json_object();
    add_bounded(lost, before);
    add_bounded(lost, after);
    add_bounded(still, common);
    JSON_EACH_KEY(host, kit, lost) {
        AUTO_FREE char *denied = on_every_port(host);
        if (!json_object_get(still, host))
            json_array_append_new(denies, json_pack("{s[s] sO}", "hosts", denied, "kit", kit));
    }
}

static void add_denies(json_t *denies, const json_t *plan, const char *phase, json_t *seen)
{
    JSON_EACH(entry, entries_in(json_object_get(plan, "network"), phase, "deny")) {
        AUTO_FREE char *text = json_canonical(entry);
        if (!json_object_get(seen, text))
            json_array_append(denies, entry);
        json_object_set_new(seen, text, json_true());
    }
}

static void narrow_phase(json_t *network, const json_t *current, const json_t *next, const char *phase,
                         bool user_allows)
{
    AUTO_JSON json_t *before = allow_rules(current, phase), *after = allow_rules(next, phase);
    AUTO_JSON json_t *common = json_object(), *seen = json_object();
    add_covered(common, before, after, user_allows);
    add_covered(common, after, before, user_allows);
    JSON_EACH_KEY(line, rule, common)
        json_array_append(entries_in(network, phase, "allow"), rule);

    json_t *denies = entries_in(network, phase, "deny");
    add_denies(denies, current, phase, seen);
    if (user_allows)
        deny_unbounded(denies, before, after, common);
    add_denies(denies, next, phase, seen);
}

static json_t *plan_with(const json_t *plan, json_t *requests, json_t *network)
{
    json_t *result = json_copy((json_t *)plan);
    AUTO_JSON json_t *all = json_copy(requests);
    json_array_append_new(all, as_request(json_incref(network)));
    json_object_set(result, "capabilities", requests);
    json_object_set(result, "network", network);
    json_object_set_new(result, "surface", surface_of(all));
    return result;
}

json_t *plan_narrow(const json_t *current, const json_t *next, bool user_allows)
{
    AUTO_JSON json_t *network = empty_network();
    AUTO_JSON json_t *requests =
        common_requests(json_object_get(current, "capabilities"), json_object_get(next, "capabilities"));
    TABLE_EACH(phase, phases)
        narrow_phase(network, current, next, *phase, user_allows);
    json_t *plan = plan_with(current, requests, network);

    /* The package sources are the user's, and no part of the surface. `next` has those that its Kits do not bound. */
    TABLE_EACH(phase, phases)
        JSON_EACH(entry, entries_in(json_object_get(next, "network"), *phase, "allow"))
            if (json_get_bool(entry, "packages"))
                json_array_append(entries_in(network, *phase, "allow"), entry);
    json_object_set_new(plan, "partial", json_true());
    return plan;
}

static bool is_withheld(const json_t *request, bool running)
{
    if (running)
        return request_is_live(request);
    if (has_type(request, SANDBOX_TYPE("volume@1")) || has_type(request, SANDBOX_TYPE("git-identity@1")))
        return false;
    return request_grants(request) || has_type(request, SANDBOX_TYPE("lifecycle@1")) ||
           has_type(request, SANDBOX_TYPE("long-running@1"));
}

json_t *plan_withhold(const json_t *current, bool running)
{
    AUTO_JSON json_t *network = empty_network(), *requests = json_array();
    JSON_EACH(request, json_object_get(current, "capabilities"))
        if (!is_withheld(request, running))
            json_array_append(requests, request);
    /* A deny, because the user's own allows were bounded by the Kits' rules. */
    TABLE_EACH(phase, phases)
        json_array_append_new(entries_in(network, *phase, "deny"),
                              json_pack("{s[s] ss}", "hosts", "*", "kit", "(grants withheld)"));
    json_t *plan = plan_with(current, requests, network);
    json_object_set(plan, "withheld", plan_in_full(current));
    return plan;
}

json_t *plan_in_full(const json_t *plan)
{
    return json_object_get(plan, "withheld") ?: (json_t *)plan;
}
