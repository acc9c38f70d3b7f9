/* From rules as JSON to rules that can be searched. A rule that cannot be understood fails the whole. */
#include "base/alloc.h"
#include "base/buf.h"
#include "policy/address.h"
#include "policy/path.h"
#include "policy/request_rule.h"
#include "policy/rules.h"

enum {
    RULE_TEXT_LIST_BYTES = 200,
};

static const char *const mode_names[] = { [MODE_KIT] = "kit", [MODE_DENY] = "deny", [MODE_ALLOW] = "allow" };

static const struct {
    const char *key;
    enum rule_kind kind;
} user_lists[] = {
    { "allow-host", RULE_USER_ALLOW }, { "allow-cidr", RULE_USER_ALLOW },   { "block-host", RULE_USER_BLOCK },
    { "block-cidr", RULE_USER_BLOCK }, { "bypass-host", RULE_USER_BYPASS },
};

json_t *policy_rules(const json_t *plan, const char *phase, const json_t *user, bool offline)
{
    const json_t *lists = json_object_get(json_object_get(plan, "network"), phase);
    return json_pack("{s:O*, s:O*, s:o*, s:b}", "allow", json_object_get(lists, "allow"), "deny",
                     json_object_get(lists, "deny"), "user", json_deep_copy(user), "offline", offline);
}

const char *policy_host_pattern_problem(const char *pattern)
{
    struct host_pattern parsed;
    return host_pattern_parse(pattern, &parsed);
}

static bool names_host_port(const struct host_pattern *pattern)
{
    return pattern->port != 0 && policy_is_host_loopback(&pattern->host);
}

enum kit_allow_effect policy_kit_allow_effect(const char *text)
{
    struct host_pattern pattern;
    if (host_pattern_parse(text, &pattern))
        return KIT_ALLOW_PUBLIC;
    if (policy_is_host_loopback(&pattern.host))
        return names_host_port(&pattern) ? KIT_ALLOW_HOST_PORT : KIT_ALLOW_LOOPBACK;
    if (pattern.kind != PATTERN_RANGE && host_is_loopback_name(pattern.host.name))
        return KIT_ALLOW_LOOPBACK;
    if (pattern.kind != PATTERN_RANGE || !address_restriction(&pattern.host.address))
        return KIT_ALLOW_PUBLIC;
    /* A range as wide as 0.0.0.0/0 begins with a reserved address, and has public ones too. */
    if (pattern.bits < (address_is_v4(&pattern.host.address) ? ADDRESS_V4_PREFIX_BITS + 8 : 7))
        return KIT_ALLOW_PUBLIC;
    const char *first = pattern.host.name;
    bool stays_inside =
        streq(first, "::1") || streq(first, "::") || streq(first, "0.0.0.0") || after_prefix(first, "127.");
    return stays_inside ? KIT_ALLOW_LOOPBACK : KIT_ALLOW_PRIVATE;
}

static bool is_list_or_absent(const json_t *list)
{
    return !list || json_is_array(list);
}

static int check_strings(const json_t *list, const char *name, struct error *err)
{
    bool valid = is_list_or_absent(list);
    JSON_EACH(item, list)
        valid = valid && json_is_string(item);
    return valid ? 0 : error_set(err, -EINVAL, "network rules: %s is not a list of strings", name);
}

static struct entry *add_entry(struct policy *policy)
{
    struct entry *entry = xcalloc(1, sizeof *entry);
    entry->next = policy->entries;
    policy->entries = entry;
    return entry;
}

/* Adds a rule for each of `patterns`, which people will know as "BEFORE PATTERN AFTER". */
static int add_rules(struct policy *policy, struct entry *entry, enum rule_kind kind, const json_t *patterns,
                     const char *before, const char *after, struct error *err)
{
    entry->rules = xcalloc(json_array_size(patterns) + 1, sizeof *entry->rules);
    JSON_EACH(item, patterns) {
        struct host_pattern pattern;
        const char *problem = host_pattern_parse(json_string_value(item), &pattern);
        if (problem)
            return error_set(err, -EINVAL, "network rule \"%s\": %s", json_string_value(item), problem);

        struct rule *rule = &entry->rules[entry->rule_count++];
        *rule = (struct rule){
            .entry = entry,
            .kind = kind,
            .port = pattern.port,
            .is_range = pattern.kind == PATTERN_RANGE,
            .bits = pattern.bits,
            .opens_loopback = entry->may_open_loopback && names_host_port(&pattern),
            .text = xasprintf("%s %s%s", before, json_string_value(item), after),
        };
        if (kind == RULE_BOUNDED_ALLOW)
            rule->missed_text = xasprintf("outside of %s", rule->text);
        host_index_add(&policy->index, &pattern, &rule->item);
    }
    return 0;
}

/* Every host of an entry repeats its methods and paths in its text, so a long list is cut short. */
static void describe_item(struct buf *text, char separator, const char *item)
{
    if (text->len < RULE_TEXT_LIST_BYTES) {
        buf_printf(text, "%c%.*s", separator, RULE_TEXT_LIST_BYTES, item);
        if (text->len >= RULE_TEXT_LIST_BYTES)
            buf_add_str(text, "...");
    }
}

static int add_methods(struct entry *entry, const json_t *methods, struct buf *text, struct error *err)
{
    JSON_EACH(item, methods) {
        const char *method = json_string_value(item);
        if (!*method || method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~")])
            return error_set(err, -EINVAL, "network rule: \"%s\" is not an upper-case HTTP method", method);
        describe_item(text, item_index == 0 ? ' ' : ',', method);
    }
    if (!json_has_str(methods, "ANY"))
        json_to_strv(methods, &entry->methods);
    return 0;
}

static int add_globs(struct entry *entry, const json_t *paths, struct buf *text, struct error *err)
{
    entry->globs = xcalloc(json_array_size(paths) + 1, sizeof *entry->globs);
    JSON_EACH(item, paths) {
        const char *glob = json_string_value(item);
        const char *problem = policy_path_glob_problem(glob);
        if (problem)
            return error_set(err, -EINVAL, "network rule \"%s\": %s", glob, problem);
        struct strv *forms = &entry->globs[entry->glob_count++];
        path_read(slice_of(glob), forms);
        describe_item(text, ' ', forms->items[0]);
    }
    return 0;
}

static int add_kit_entry(struct policy *policy, const json_t *source, bool allow, struct error *err)
{
    const json_t *hosts = json_object_get(source, "hosts");
    const json_t *methods = json_object_get(source, "methods");
    const json_t *paths = json_object_get(source, "paths");
    if (check_strings(hosts, "hosts", err) < 0 || check_strings(methods, "methods", err) < 0 ||
        check_strings(paths, "paths", err) < 0)
        return -EINVAL;
    if (!hosts || (methods && json_array_size(methods) == 0) || (paths && json_array_size(paths) == 0))
        return error_set(err, -EINVAL, "network rules: an entry has no hosts, or an empty list");

    struct entry *entry = add_entry(policy);
    entry->may_open_loopback = allow && json_get_bool(source, "hostPorts");
    if (json_get_str(source, "kit"))
        entry->kit = xstrdup(json_get_str(source, "kit"));

    AUTO_BUF struct buf before = { 0 }, after = { 0 };
    buf_add_str(&before, allow ? "allow" : "deny");
    if (add_methods(entry, methods, &before, err) < 0 || add_globs(entry, paths, &after, err) < 0)
        return -EINVAL;

    enum rule_kind kind = allow ? RULE_KIT_ALLOW : RULE_KIT_DENY;
    if (methods || paths)
        kind = allow ? RULE_BOUNDED_ALLOW : RULE_BOUNDED_DENY;
    return add_rules(policy, entry, kind, hosts, buf_str(&before), buf_str(&after), err);
}

static int add_kit_list(struct policy *policy, const json_t *list, bool allow, struct error *err)
{
    if (!is_list_or_absent(list))
        return error_set(err, -EINVAL, "network rules: allow and deny must be lists");
    JSON_EACH(source, list) {
        int r = add_kit_entry(policy, source, allow, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_request_rules(struct policy *policy, const json_t *texts, struct error *err)
{
    if (check_strings(texts, REQUEST_RULE_KEY, err) < 0)
        return -EINVAL;
    JSON_EACH(text, texts) {
        struct request_rule request;
        const char *problem = request_rule_parse(json_string_value(text), &request);
        if (problem)
            return error_set(err, -EINVAL, "network rule \"%s\": %s", json_string_value(text), problem);

        struct entry *entry = add_entry(policy);
        entry->may_open_loopback = true;
        entry->exact_path = xstrdup(request.path);
        strv_add(&entry->methods, request.method);
        AUTO_FREE char *host = host_with_port(request.host.name, request.port);
        AUTO_JSON json_t *hosts = json_pack("[s]", host);
        AUTO_FREE char *before = xasprintf("--" REQUEST_RULE_KEY " %s", request.method);
        if (add_rules(policy, entry, RULE_USER_REQUEST, hosts, before, request.path, err) < 0)
            return -EINVAL;
    }
    return 0;
}

static int add_user_rules(struct policy *policy, const json_t *user, struct error *err)
{
    TABLE_EACH(list, user_lists) {
        const json_t *patterns = json_object_get(user, list->key);
        AUTO_FREE char *option = xasprintf("--%s", list->key);
        struct entry *entry = add_entry(policy);
        entry->may_open_loopback = list->kind == RULE_USER_ALLOW;
        if (check_strings(patterns, list->key, err) < 0 ||
            add_rules(policy, entry, list->kind, patterns, option, "", err) < 0)
            return -EINVAL;
    }
    if (add_request_rules(policy, json_object_get(user, REQUEST_RULE_KEY), err) < 0)
        return -EINVAL;
    policy->inspect = json_get_bool(user, "inspect");

    const char *mode = json_object_get(user, "policy") ? json_get_text(user, "policy") : mode_names[MODE_KIT];
    TABLE_EACH(name, mode_names) {
        if (streq(*name, mode)) {
            policy->mode = (enum policy_mode)(name - mode_names);
            return 0;
        }
    }
    return error_set(err, -EINVAL, "the policy must be kit, deny or allow, not \"%s\"", mode);
}

int policy_compile(const json_t *rules, struct policy **ret, struct error *err)
{
    AUTO_POLICY struct policy *policy = xcalloc(1, sizeof *policy);
    host_index_init(&policy->index);
    policy->offline = json_get_bool(rules, "offline");
    if (add_kit_list(policy, json_object_get(rules, "allow"), true, err) < 0 ||
        add_kit_list(policy, json_object_get(rules, "deny"), false, err) < 0 ||
        add_user_rules(policy, json_object_get(rules, "user"), err) < 0)
        return -EINVAL;
    *ret = take_ptr(&policy);
    return 0;
}

static void entry_free(struct entry *entry)
{
    for (size_t i = 0; i < entry->rule_count; i++) {
        free(entry->rules[i].text);
        free(entry->rules[i].missed_text);
    }
    for (size_t i = 0; i < entry->glob_count; i++)
        strv_free(&entry->globs[i]);
    strv_free(&entry->methods);
    free(entry->rules);
    free(entry->globs);
    free(entry->exact_path);
    free(entry->kit);
    free(entry);
}

void policy_free(struct policy **policy)
{
    AUTO_FREE struct policy *owned = take_ptr(policy);
    if (!owned)
        return;
    for (struct entry *entry = owned->entries, *next; entry; entry = next) {
        next = entry->next;
        entry_free(entry);
    }
    host_index_free(&owned->index);
}
