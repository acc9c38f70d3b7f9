#include "sandbox/network/edit_requests.h"

#include "base/alloc.h"

static int remove_request(struct sandbox *sandbox, const struct request_rule *rule, struct error *err)
{
    AUTO_FREE char *text = request_rule_text(rule);
    json_t *rules = json_object_get(sandbox->network, REQUEST_RULE_KEY);
    JSON_EACH(stored, rules)
        if (streq(json_string_value(stored), text))
            return json_array_remove(rules, stored_index);
    return error_set(err, -ENOENT, "you have no rule for %s; 'kitbox network proxy %s' lists the rules", text,
                     sandbox->name);
}

static int add_request(struct sandbox *sandbox, const char *given, struct error *err)
{
    struct request_rule rule;
    const char *problem = request_rule_parse(given, &rule);
    if (problem)
        return error_set(err, -EINVAL, "--" REQUEST_RULE_KEY " '%s': %s", given, problem);
    if (!json_object_get(sandbox->network, REQUEST_RULE_KEY))
        json_object_set_new(sandbox->network, REQUEST_RULE_KEY, json_array());
    json_t *rules = json_object_get(sandbox->network, REQUEST_RULE_KEY);
    AUTO_FREE char *text = request_rule_text(&rule);
    if (!json_has_str(rules, text))
        json_array_append_new(rules, json_string(text));
    return 0;
}

int edit_requests(const struct network_edit *edit, struct sandbox *sandbox, struct strv *other_removals,
                  struct error *err)
{
    STRV_EACH(text, &edit->removed) {
        struct request_rule rule;
        int r = 0;
        if (request_rule_parse(text, &rule))
            strv_add(other_removals, text);
        else
            r = remove_request(sandbox, &rule, err);
        if (r < 0)
            return r;
    }
    STRV_EACH(text, &edit->allow_requests) {
        int r = add_request(sandbox, text, err);
        if (r < 0)
            return r;
    }
    return 0;
}

void edit_requests_explain(const struct network_edit *edit, const struct policy *policy, struct strv *lines)
{
    STRV_EACH(text, &edit->allow_requests) {
        struct request_rule rule;
        if (request_rule_parse(text, &rule))
            continue;
        struct verdict verdict =
            policy_check_request(policy, &rule.host, rule.port, slice_of(rule.method), slice_of(rule.path));
        if (verdict.action != POLICY_DENY && rule.host.is_address)
            verdict = policy_check_address(policy, &rule.host, rule.port, false);
        if (verdict.action == POLICY_DENY)
            strv_add_owned(lines, xasprintf("%s stays closed by %s%s%s", text, verdict.rule,
                                            verdict.kit ? " in Kit " : "", verdict.kit ?: ""));
    }
}
