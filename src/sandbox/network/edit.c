#include "sandbox/network/edit.h"

#include "base/alloc.h"
#include "base/netplan.h"
#include "control/control.h"
#include "sandbox/blocked/queue.h"
#include "sandbox/network/attempt.h"
#include "sandbox/network/edit_requests.h"
#include "secret/binding.h"
#include "store/state.h"

#define FIELD(member) .field = OPTION_FIELD(struct network_edit, member)

const struct option network_rule_options[] = {
    { "policy", 0, "kit|deny|allow", "Reach what the Kits were granted, none of it, or every public host",
      .completion.words = WORDS("kit", "deny", "allow"), FIELD(policy), .reuse = REUSE_APPLIED },
    { "allow-host", 0, "HOST", "Allow a host; repeatable, like the options below", FIELD(allow_hosts),
      .reuse = REUSE_APPLIED },
    { "allow-request", 0, "REQUEST", "Allow one method and path, as in 'GET a.test:443/status'", FIELD(allow_requests),
      .reuse = REUSE_APPLIED },
    { "block-host", 0, "HOST", "Refuse a host", FIELD(block_hosts), .reuse = REUSE_APPLIED },
    { "allow-cidr", 0, "RANGE", "Allow these addresses, private ones too", FIELD(allow_ranges),
      .reuse = REUSE_APPLIED },
    { "block-cidr", 0, "RANGE", "Refuse these addresses, also behind an allowed name", FIELD(block_ranges),
      .reuse = REUSE_APPLIED },
    { "bypass-host", 0, "HOST", "Leave a host's TLS unread, as for a client that pins. This grants nothing",
      FIELD(bypass_hosts), .reuse = REUSE_APPLIED },
    { 0 },
};

const struct option network_edit_options[] = {
    { "", .include = network_rule_options },
    { "remove", 0, "RULE", "Remove your rules for this HOST, RANGE or REQUEST", FIELD(removed) },
    { "inspect", 0, NULL, "Also read TLS that only might be HTTPS, and have 'learn' narrow by method and path",
      FIELD(inspect) },
    { "no-inspect", 0, NULL, "Undo --inspect. HTTPS is still read, unless --bypass-host names the host",
      FIELD(no_inspect) },
    { 0 },
};

void network_edit_free(struct network_edit *edit)
{
    strv_free(&edit->allow_hosts);
    strv_free(&edit->block_hosts);
    strv_free(&edit->allow_ranges);
    strv_free(&edit->block_ranges);
    strv_free(&edit->bypass_hosts);
    strv_free(&edit->allow_requests);
    strv_free(&edit->removed);
}

struct change {
    const struct network_edit *edit;
    struct sandbox *sandbox;
    struct strv notices; /* printed once the change is stored */
    struct strv in_vain; /* likewise, and also when a `run` only repeats the rules */
};

typedef int pattern_check(struct change *change, const struct host_pattern *pattern, const char *text,
                          struct error *err);

static void change_free(struct change *change)
{
    strv_free(&change->notices);
    strv_free(&change->in_vain);
}

static bool overlaps(const char *text, const struct host_pattern *pattern)
{
    struct host_pattern other;
    return !host_pattern_parse(text, &other) && host_patterns_overlap(&other, pattern);
}

/* The Kit that bounds some host of `pattern` by method or path, or null. */
static const char *find_bounding_kit(const struct sandbox *sandbox, const struct host_pattern *pattern)
{
    static const char *const lists[] = { "allow", "deny" };
    TABLE_EACH(phase, network_phases)
        TABLE_EACH(list, lists)
            JSON_EACH(entry, network_kit_entries(sandbox, *phase, *list))
                JSON_EACH(host, json_object_get(entry, "hosts"))
                    if (json_object_get(entry, "methods") && overlaps(json_string_value(host), pattern))
                        return json_get_text(entry, "kit");
    return NULL;
}

/* The service whose logins are captured at some host of `pattern`, or null. */
static const char *find_login_service(const struct sandbox *sandbox, const struct host_pattern *pattern)
{
    AUTO_JSON json_t *configs = binding_configs(sandbox->plan, NULL);
    JSON_EACH(config, configs) {
        const json_t *oauth = json_object_get(config, "oauth");
        const char *host = json_get_str(json_object_get(oauth, "tokenEndpoint"), "host");
        if (host && !json_get_bool(oauth, "passthrough") && overlaps(host, pattern))
            return json_get_text(config, "service");
    }
    return NULL;
}

static int check_allowed_host(UNUSED struct change *change, const struct host_pattern *pattern, const char *text,
                              struct error *err)
{
    if (policy_is_host_loopback(&pattern->host) && pattern->port == 0)
        return error_set(err, -EINVAL, "--allow-host %s: name one port of the host, as in localhost:8080", text);
    return 0;
}

static int check_allowed_range(struct change *change, const struct host_pattern *pattern, const char *text,
                               UNUSED struct error *err)
{
    static const char *const sensitive[] = { "127.0.0.0/8", "::1", "169.254.0.0/16", "fe80::/10" };
    TABLE_EACH(range, sensitive)
        if (overlaps(*range, pattern))
            strv_add_owned(&change->notices,
                           xasprintf("%s opens addresses in %s, where this host's own services live", text, *range));
    return 0;
}

static int check_bypassed_host(struct change *change, const struct host_pattern *pattern, const char *text,
                               struct error *err)
{
    const char *kit = find_bounding_kit(change->sandbox, pattern);
    if (kit)
        return error_refuse(err, "cannot bypass %s: Kit %s has method or path rules there, which need interception",
                            text, kit);
    const char *service = find_login_service(change->sandbox, pattern);
    if (service)
        return error_refuse(err,
                            "cannot bypass %s: the token endpoint for %s is there, and a login's real tokens "
                            "would reach the sandbox",
                            text, service);
    strv_add_owned(&change->notices, xasprintf("requests to %s are not read and get no credential", text));
    return 0;
}

/* Each option's name is also its key in the stored rules. */
static const struct list {
    const char *option;
    size_t offset; /* of its values in a struct network_edit */
    bool takes_ranges;
    pattern_check *check;
} lists[] = {
    { "allow-host", offsetof(struct network_edit, allow_hosts), false, check_allowed_host },
    { "block-host", offsetof(struct network_edit, block_hosts), false, NULL },
    { "allow-cidr", offsetof(struct network_edit, allow_ranges), true, check_allowed_range },
    { "block-cidr", offsetof(struct network_edit, block_ranges), true, NULL },
    { "bypass-host", offsetof(struct network_edit, bypass_hosts), false, check_bypassed_host },
};

static const struct strv *values_of(const struct network_edit *edit, const struct list *list)
{
    return (const void *)((const char *)edit + list->offset);
}

static void split_at_commas(const struct strv *given, struct strv *values)
{
    STRV_EACH(text, given) {
        AUTO_FREE char *copy = xstrdup(text);
        for (char *rest = copy, *value; (value = strsep(&rest, ","));)
            strv_add_owned(values, slice_dup(slice_trim(slice_of(value))));
    }
}

static int parse_pattern(const char *option, const char *text, struct host_pattern *ret, struct error *err)
{
    const char *problem = host_pattern_parse(text, ret);
    if (problem)
        return error_set(err, -EINVAL, "--%s '%s': %s", option, text, problem);
    if (policy_is_host_loopback(&ret->host) && ret->kind == PATTERN_NAME)
        host_parse(slice_of("localhost"), &ret->host);
    return 0;
}

static int add_rule(struct change *change, const struct list *list, const char *text, struct error *err)
{
    struct host_pattern pattern;
    int r = parse_pattern(list->option, text, &pattern, err);
    if (r < 0)
        return r;
    if (list->takes_ranges && (pattern.kind != PATTERN_RANGE || pattern.port != 0))
        return error_set(err, -EINVAL, "--%s '%s': write a range, such as 10.0.0.0/8", list->option, text);
    r = list->check ? list->check(change, &pattern, text, err) : 0;
    if (r < 0)
        return r;

    json_t *rules = change->sandbox->network;
    if (!json_object_get(rules, list->option))
        json_object_set_new(rules, list->option, json_array());
    AUTO_FREE char *canonical = host_pattern_text(&pattern);
    if (!json_has_str(json_object_get(rules, list->option), canonical))
        json_array_append_new(json_object_get(rules, list->option), json_string(canonical));
    return 0;
}

static int remove_rule(struct sandbox *sandbox, const char *text, struct error *err)
{
    struct host_pattern pattern;
    int r = parse_pattern("remove", text, &pattern, err);
    if (r < 0)
        return r;

    AUTO_FREE char *canonical = host_pattern_text(&pattern);
    bool found = false;
    TABLE_EACH(list, lists) {
        json_t *patterns = json_object_get(sandbox->network, list->option);
        for (size_t i = json_array_size(patterns); i-- > 0;)
            if (streq(json_string_value(json_array_get(patterns, i)), canonical))
                found = json_array_remove(patterns, i) == 0;
    }
    if (found)
        return 0;
    return error_set(err, -ENOENT,
                     "you have no rule for %s; 'kitbox network proxy %s' lists the rules, and --block-host "
                     "closes a host that a Kit allows",
                     text, sandbox->name);
}

static int edit_lists(struct change *change, struct error *err)
{
    AUTO_STRV struct strv others = { 0 }, removed = { 0 };
    int edited = edit_requests(change->edit, change->sandbox, &others, err);
    if (edited < 0)
        return edited;
    split_at_commas(&others, &removed);
    STRV_EACH(text, &removed) {
        int r = remove_rule(change->sandbox, text, err);
        if (r < 0)
            return r;
    }

    TABLE_EACH(list, lists) {
        AUTO_STRV struct strv added = { 0 };
        split_at_commas(values_of(change->edit, list), &added);
        STRV_EACH(text, &added) {
            int r = add_rule(change, list, text, err);
            if (r < 0)
                return r;
        }
    }
    return 0;
}

/* An allow that does less than it seems to must not pass in silence. */
static void explain_allowed(struct change *change, const struct policy *policy, const char *text)
{
    struct attempt attempt = { 0 };
    if (!host_parse_authority(slice_of(text), &attempt.host, &attempt.port))
        return;
    struct verdict verdict = attempt_judge(policy, &attempt);
    char *message = NULL;
    if (verdict.action == POLICY_DENY)
        message = xasprintf("%s stays closed by %s%s%s", text, verdict.rule, verdict.kit ? " in Kit " : "",
                            verdict.kit ?: "");
    else if (verdict.action == POLICY_BOUNDED)
        message = xasprintf("%s stays within its Kits' method and path rules", text);
    else if (verdict.host_loopback)
        message = xasprintf("the sandbox reaches this at " NET_GATEWAY_NAME ":%u", attempt.port);
    if (message)
        strv_add_owned(verdict.action == POLICY_DENY ? &change->in_vain : &change->notices, message);
}

static int edit_rules(struct change *change, struct error *err)
{
    const struct network_edit *edit = change->edit;
    if (edit->inspect && edit->no_inspect)
        return error_set(err, -EINVAL, "give --inspect or --no-inspect, not both");
    int r = edit_lists(change, err);
    if (r < 0)
        return r;

    json_t *rules = change->sandbox->network;
    if (edit->policy)
        json_object_set_new(rules, "policy", json_string(edit->policy));
    if (edit->inspect || edit->no_inspect)
        json_object_set_new(rules, "inspect", json_boolean(edit->inspect));

    AUTO_POLICY struct policy *policy = NULL;
    r = network_policy(change->sandbox, "runtime", &policy, err);
    if (r < 0)
        return r;
    AUTO_STRV struct strv allowed = { 0 };
    split_at_commas(&edit->allow_hosts, &allowed);
    STRV_EACH(text, &allowed)
        explain_allowed(change, policy, text);
    edit_requests_explain(edit, policy, &change->in_vain);
    if (change->sandbox->settings.offline)
        strv_add(&change->notices, "this sandbox was made with --offline, so it reaches nothing under any rules");
    return 0;
}

static int edit_record(void *context, struct error *err)
{
    struct change *change = context;
    struct sandbox latest = { 0 };
    int r = sandbox_load(change->sandbox->id, &latest, err);
    if (r < 0)
        return r;
    sandbox_free(change->sandbox);
    *change->sandbox = latest;
    r = edit_rules(change, err);
    return r < 0 ? r : sandbox_update(change->sandbox, err);
}

static void show_notices(const struct change *change)
{
    STRV_EACH(message, &change->notices)
        notice("%s", message);
    STRV_EACH(message, &change->in_vain)
        notice("%s", message);
}

static int reload_after(const struct network_edit *edit, const struct sandbox *sandbox, struct error *err)
{
    return edit->allow_requests.len > 0 ? control_reload_requests(sandbox, err) : control_reload(sandbox, err);
}

int network_edit_stored(const struct network_edit *edit, bool quiet, struct sandbox *sandbox, struct error *err)
{
    CLEANUP(change_free) struct change change = { .edit = edit, .sandbox = sandbox };
    int r = state_transaction(edit_record, &change, err);
    if (r < 0)
        return r;
    r = reload_after(edit, sandbox, err);
    queue_prune_stored(sandbox);
    if (r < 0)
        return error_wrap(err, r, "the rules are stored, but the running sandbox has not taken them; stop it");
    if (!quiet)
        show_notices(&change);
    return 0;
}

/* The first of network_rule_options that was given, or null. */
static const char *given_rule_option(const struct network_edit *edit)
{
    if (edit->policy)
        return "policy";
    if (edit->allow_requests.len > 0)
        return REQUEST_RULE_KEY;
    TABLE_EACH(list, lists)
        if (values_of(edit, list)->len > 0)
            return list->option;
    return NULL;
}

static int check_online(const char *option, const struct sandbox *sandbox, struct error *err)
{
    if (sandbox->settings.offline)
        return error_set(err, -EINVAL, "--%s has no effect on a sandbox that is made with --offline; leave one out",
                         option);
    return 0;
}

int network_edit_draft(const struct network_edit *edit, bool quiet, struct sandbox *draft, struct error *err)
{
    const char *option = given_rule_option(edit);
    if (!option)
        return 0;
    CLEANUP(change_free) struct change change = { .edit = edit, .sandbox = draft };
    int r = check_online(option, draft, err);
    if (r < 0)
        return r;
    r = edit_rules(&change, err);
    if (r == 0 && !quiet)
        show_notices(&change);
    return r;
}

int network_edit_repeated(const struct network_edit *edit, bool quiet, struct sandbox *sandbox, struct error *err)
{
    const char *option = given_rule_option(edit);
    if (!option)
        return 0;
    AUTO_JSON json_t *rules = json_deep_copy(sandbox->network);
    struct sandbox trial = *sandbox;
    trial.network = rules;
    CLEANUP(change_free) struct change change = { .edit = edit, .sandbox = &trial };
    int r = check_online(option, sandbox, err);
    if (r < 0)
        return r;
    r = edit_rules(&change, err);
    if (r < 0)
        return r;
    if (!json_equal(rules, sandbox->network))
        return network_edit_stored(edit, quiet, sandbox, err);
    strv_free(&change.notices);
    if (!quiet)
        show_notices(&change);
    /* An earlier command may have stored these rules and then failed to apply them. */
    return reload_after(edit, sandbox, err);
}
