/* network-policy@1 and @2. A version 1 host is a version 2 entry without bounds. */
#include "kit/types/types.h"
#include "policy/policy.h"

enum {
    RULE_LIMIT = 50000, /* hosts times methods times paths, over one policy */
};

static const struct list {
    const char *phase, *verdict;
} lists[] = { { "install", "allow" }, { "install", "deny" }, { "runtime", "allow" }, { "runtime", "deny" } };

static json_t *list_in(const json_t *config, const struct list *list)
{
    return json_object_get(json_object_get(config, list->phase), list->verdict);
}

static json_t *entry_for_host(json_t *host)
{
    return json_pack("{s[O]}", "hosts", host);
}

static json_t *as_entry(json_t *item)
{
    return json_is_string(item) ? entry_for_host(item) : json_incref(item);
}

static const char *rule_path(const char *text)
{
    if (strlen(text) > 1024)
        return "is longer than the limit of 1024 bytes";
    return text[0] == '/' ? NULL : "must start with /";
}

static void check_path(struct check *c, json_t *path)
{
    const char *text = json_string_value(path);
    const char *problem = has_reference(text) ? NULL : policy_path_glob_problem(text);
    if (problem)
        check_warn_as(c, PROBLEM_UNSUPPORTED, NULL, "kitbox cannot enforce this path: %s", problem);
}

static void check_entry(struct check *c, json_t *entry)
{
    const json_t *methods = json_object_get(entry, "methods");
    if (!methods && json_object_get(entry, "paths"))
        check_fail(c, "paths", "paths need methods beside them; write methods: [ANY] for every method");
    if (json_has_str(methods, "ANY") && json_array_size(methods) > 1)
        check_fail(c, "methods", "ANY already covers every method, and must stand alone");
}

static void check_allow_entry(struct check *c, json_t *entry)
{
    check_entry(c, entry);
    JSON_EACH(host, json_object_get(entry, "hosts")) {
        AUTO_FREE char *field = xasprintf("hosts[%zu]", host_index);
        if (json_object_get(entry, "methods") && strchr(json_string_value(host) ?: "", '*'))
            check_fail_as(c, PROBLEM_BOUNDED_WILDCARD, field,
                          "an allow entry with methods or paths must name its hosts literally, without *");
    }
}

static void check_rule_count(struct check *c, json_t *config)
{
    size_t count = 0;
    TABLE_EACH(list, lists)
        JSON_EACH(entry, list_in(config, list))
            count += MAX(json_array_size(json_object_get(entry, "hosts")), 1) *
                     MAX(json_array_size(json_object_get(entry, "methods")), 1) *
                     MAX(json_array_size(json_object_get(entry, "paths")), 1);
    if (count > RULE_LIMIT)
        check_fail(c, NULL, "its hosts, methods and paths make more rules than the limit of %d", RULE_LIMIT);
}

static const struct shape method = {
    SHAPE_TEXT,
    .choices = CHOICES("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT", "ANY"),
};

static const struct field entry_fields[] = {
    { "hosts", SHAPE(SHAPE_LIST, .item = &shape_host, .if_empty = "must name a host"), .required = true },
    { "methods", SHAPE(SHAPE_LIST, .item = &method, .distinct = true,
                       .if_empty = "must not be empty; leave it out for every method") },
    { "paths", SHAPE(SHAPE_LIST, .item = SHAPE(SHAPE_TEXT, .rule = rule_path, .check = check_path),
                     .if_empty = "must not be empty; leave it out for every path") },
    { NULL },
};

/* A null `methods` would otherwise grant every method. */
#define ENTRIES(hook)                                                                                                  \
    LIST_OF(SHAPE(SHAPE_OBJECT, .fields = entry_fields, .no_nulls = true, .shorthand = &shape_host,                    \
                  .widen = entry_for_host, .check = (hook), .check_always = true))

static const struct shape phase_1 = {
    SHAPE_OBJECT,
    .fields = FIELDS({ "allow", LIST_OF(&shape_host) }, { "deny", LIST_OF(&shape_host) }),
};

static const struct shape phase_2 = {
    SHAPE_OBJECT,
    .fields = FIELDS({ "allow", ENTRIES(check_allow_entry) }, { "deny", ENTRIES(check_entry) }),
};

char *network_host_name(const char *host)
{
    struct host_pattern pattern;
    if (host_pattern_parse(host, &pattern))
        return xstrndup(host, strcspn(host, ":"));
    pattern.port = 0;
    return pattern.kind == PATTERN_ANY ? xstrdup("*") : host_pattern_text(&pattern);
}

static void add_hosts(const json_t *entries, bool only_unbounded, char *(*spell)(const char *), json_t *set)
{
    JSON_EACH(item, entries) {
        AUTO_JSON json_t *entry = as_entry(item);
        if (only_unbounded && json_object_get(entry, "methods"))
            continue;
        JSON_EACH(host, json_object_get(entry, "hosts")) {
            AUTO_FREE char *name = spell(json_string_value(host));
            json_object_set_new(set, name, json_true());
        }
    }
}

void network_allowed_names(const json_t *config, const char *phase, json_t *names)
{
    add_hosts(list_in(config, &(struct list){ phase, "allow" }), false, network_host_name, names);
}

/* Null when nothing is left of the entry: the union of a bounded and an outright grant is the outright one. */
static json_t *merged_entry(json_t *item, const json_t *outright, json_t *kit)
{
    AUTO_JSON json_t *entry = as_entry(item);
    AUTO_JSON json_t *hosts = json_array();
    JSON_EACH(host, json_object_get(entry, "hosts")) {
        AUTO_FREE char *name = host_folded(json_string_value(host));
        if (!json_object_get(entry, "methods") || !json_object_get(outright, name))
            json_array_append(hosts, host);
    }
    if (json_array_size(hosts) == 0)
        return NULL;
    json_t *copy = json_copy(entry);
    json_object_set(copy, "hosts", hosts);
    json_object_set(copy, "kit", kit);
    return copy;
}

static void combine(UNUSED struct check *c, const json_t *requests, json_t *merged)
{
    json_t *into = request_start(merged, json_array_get(requests, 0));
    JSON_EACH(request, requests)
        if (request_index > 0)
            request_join(into, request);
    if (request_find(requests, type_network_policy_2.type))
        json_object_set_new(into, "type", json_string(type_network_policy_2.type));

    json_t *config = json_pack("{s{s[] s[]} s{s[] s[]}}", "install", "allow", "deny", "runtime", "allow", "deny");
    json_object_set_new(into, "config", config);
    TABLE_EACH(list, lists) {
        AUTO_JSON json_t *outright = json_object();
        JSON_EACH(request, streq(list->verdict, "allow") ? requests : NULL)
            add_hosts(list_in(json_object_get(request, "config"), list), true, host_folded, outright);
        JSON_EACH(request, requests)
            JSON_EACH(item, list_in(json_object_get(request, "config"), list))
                json_array_append_new(list_in(config, list),
                                      merged_entry(item, outright, json_object_get(request, "kit")));
    }
}

/*
 * "network PHASE allow|deny|host HOST", and then "METHOD PATH" when bounded. "**" is every target, even "*".
 * "host" is an allow of a port of the host itself. It has a word of its own so that no approved wildcard covers it.
 */
static void add_entry_grants(const struct list *list, const json_t *entry, json_t *surface)
{
    const json_t *methods = json_object_get(entry, "methods"), *paths = json_object_get(entry, "paths");
    JSON_EACH(item, json_object_get(entry, "hosts")) {
        AUTO_FREE char *host = host_folded(json_string_value(item));
        bool opens_host = streq(list->verdict, "allow") && policy_kit_allow_effect(host) == KIT_ALLOW_HOST_PORT;
        const char *verdict = opens_host ? "host" : list->verdict;
        if (!methods)
            surface_add(surface, "network %s %s %s", list->phase, verdict, host);
        JSON_EACH(verb, methods)
            for (size_t i = 0; i < MAX(json_array_size(paths), 1); i++)
                surface_add(surface, "network %s %s %s %s %s", list->phase, verdict, host, json_string_value(verb),
                            json_string_value(json_array_get(paths, i)) ?: "**");
    }
}

static void grants(const json_t *config, json_t *surface)
{
    TABLE_EACH(list, lists)
        JSON_EACH(item, list_in(config, list)) {
            AUTO_JSON json_t *entry = as_entry(item);
            add_entry_grants(list, entry, surface);
        }
}

enum {
    PHASE = 1,
    VERDICT,
    HOST,
    METHOD,
    PATH
};

static bool covered_on_host(const struct grant *grant, const char *host, const json_t *surface)
{
    AUTO_FREE char *start = xasprintf("network %s %s %s", grant->word[PHASE], grant->word[VERDICT], host);
    if (json_object_get(surface, start))
        return true;
    if (!grant->word[PATH])
        return false;
    const char *methods[] = { grant->word[METHOD], "ANY" };
    const char *paths[] = { grant->word[PATH], "**", grant->word[PATH][0] == '/' ? "/**" : "**" };
    TABLE_EACH(verb, methods)
        TABLE_EACH(path, paths)
            if (surface_has(surface, "%s %s %s", start, *verb, *path))
                return true;
    return false;
}

/*
 * Whether one line of `surface` matches every request that `grant` does. A port counts: the matcher holds
 * HOST:443 to that port. Narrower wildcards are not expanded, which asks once too often and never too seldom.
 */
static bool covered(const struct grant *grant, const json_t *surface)
{
    struct host_pattern pattern;
    if (host_pattern_parse(grant->word[HOST], &pattern))
        return covered_on_host(grant, grant->word[HOST], surface) || covered_on_host(grant, "*", surface);
    AUTO_FREE char *on_any_port = network_host_name(grant->word[HOST]);
    AUTO_FREE char *any_on_port = host_with_port("*", pattern.port);
    const char *hosts[] = { grant->word[HOST], on_any_port, any_on_port, "*" };
    TABLE_EACH(host, hosts)
        if (covered_on_host(grant, *host, surface))
            return true;
    return false;
}

static bool covered_on_any_port(const struct grant *grant, const json_t *surface)
{
    AUTO_FREE char *name = network_host_name(grant->word[HOST]);
    return covered_on_host(grant, name, surface) || covered_on_host(grant, "*", surface);
}

/*
 * Among Kits, allows only add: an outright allow lifts a bound, so dropping a bound under "*" opens nothing.
 * The user's allows do not lift a bound, so beside those, the bound is all that holds the host back, and a bounded
 * allow also admits its requests on the other ports that the user opened.
 */
static bool widens(const struct grant *grant, bool added, const struct surfaces *surfaces)
{
    if (!grant->word[HOST])
        return true;
    if (streq(grant->word[VERDICT], "deny"))
        return !added && !covered(grant, surfaces->after);
    if (!grant->word[METHOD] || !surfaces->user_allows)
        return added && !covered(grant, surfaces->before);
    return !added || !covered_on_any_port(grant, surfaces->before);
}

static char *describe_host(const char *host, bool deny)
{
    if (streq(host, "*"))
        return xstrdup("EVERY host");
    switch (deny ? KIT_ALLOW_PUBLIC : policy_kit_allow_effect(host)) {
    case KIT_ALLOW_HOST_PORT:
        return xasprintf("port %s of THIS MACHINE (%s)", strrchr(host, ':') + 1, host);
    case KIT_ALLOW_LOOPBACK:
        return xasprintf("%s (no effect: only localhost:PORT opens a port of this machine)", host);
    case KIT_ALLOW_PRIVATE:
        return xasprintf("%s (not public, so closed until you add --allow-cidr)", host);
    default:
        return xstrdup(host);
    }
}

static char *describe(const struct grant *grant, const char **ret_detail)
{
    const char *when = phase_words(grant->word[PHASE]), *path = grant->word[PATH];
    bool deny = streq(grant->word[VERDICT], "deny");
    AUTO_FREE char *host = describe_host(grant->word[HOST] ?: "", deny);
    if (!path)
        return xasprintf("%s %s%s", deny ? "a block on" : "connect to", host, when);
    *ret_detail = streq(grant->word[METHOD], "ANY") ? "any method" : grant->word[METHOD];
    bool every = streq(path, "**");
    return xasprintf("%s requests to %s%s%s%s", deny ? "a block on" : "send", host, every ? "" : " at ",
                     every ? "" : path, when);
}

static const struct grant_kind network_grant = { "network", 6, true, describe, widens };

#define NETWORK_POLICY(version, phase)                                                                                 \
    {                                                                                                                  \
        .type = SANDBOX_TYPE("network-policy@" version),                                                               \
        .config = SHAPE(SHAPE_OBJECT, .fields = FIELDS({ "install", &(phase) }, { "runtime", &(phase) }),              \
                        .check = check_rule_count),                                                                    \
        .key_space = NETWORK_KEY_SPACE, .combine = combine, .grants = grants, .grant_kind = &network_grant,            \
    }

const struct capability_type type_network_policy_1 = NETWORK_POLICY("1", phase_1);
const struct capability_type type_network_policy_2 = NETWORK_POLICY("2", phase_2);
