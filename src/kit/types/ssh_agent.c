/* ssh-agent@1 */
#include "kit/types/types.h"

static const char *const bounds[] = { "sign", "authenticate" };

static const char *rule_server(const char *text)
{
    const char *at = strrchr(text, '@'), *host = at ? at + 1 : text;
    const char *last_label = strrchr(host, '.') ? strrchr(host, '.') + 1 : host;
    bool sound = !rule_one_word(text) && at != text && strchr(text, '@') == at && is_dns_name(slice_of(host)) &&
                 last_label[strspn(last_label, DIGITS)] && !strpbrk(text, "*:");
    return sound ? NULL : "must be HOST or USER@HOST, with a lowercase DNS name: no wildcard, port or address";
}

static void check_config(struct check *c, json_t *config)
{
    const json_t *unrestricted = json_object_get(config, "unrestricted");
    bool bounded = json_object_get(config, "sign") || json_object_get(config, "authenticate");
    if (json_is_true(unrestricted) && bounded)
        check_fail(c, "unrestricted", "sign and authenticate need unrestricted: false");
    if (json_is_false(unrestricted) && !bounded)
        check_fail(c, "unrestricted", "a restricted agent needs sign, authenticate, or both");
}

#define BOUND(text_rule)                                                                                               \
    SHAPE(SHAPE_LIST, .item = SHAPE(SHAPE_TEXT, .rule = (text_rule)), .distinct = true, .if_empty = "must not be empty")

static const struct shape config_shape = {
    SHAPE_OBJECT,
    .fields = FIELDS({ "phase", &shape_phases, .required = true }, { "unrestricted", &shape_bool, .fallback = "true" },
                     { "sign", BOUND(rule_one_word) }, { "authenticate", BOUND(rule_server) }),
    .no_nulls = true,
    .check = check_config,
};

static void keys(const json_t *config, struct strv *list)
{
    JSON_EACH(phase, json_object_get(config, "phase"))
        strv_add_owned(list, xasprintf("the %s phase", json_string_value(phase)));
}

static bool is_unrestricted(const json_t *config)
{
    return !json_is_false(json_object_get(config, "unrestricted"));
}

static void combine_phase(const char *phase, const json_t *requests, json_t *merged)
{
    AUTO_JSON json_t *configs = json_array();
    json_t *into = NULL;
    bool unrestricted = false;
    JSON_EACH(request, requests) {
        json_t *config = json_object_get(request, "config");
        if (!json_has_str(json_object_get(config, "phase"), phase))
            continue;
        if (into)
            request_join(into, request);
        else
            into = request_start(merged, request);
        json_array_append(configs, config);
        unrestricted |= is_unrestricted(config);
    }
    if (!into)
        return;
    json_t *result = json_pack("{s[s] sb}", "phase", phase, "unrestricted", unrestricted);
    json_object_set_new(into, "config", result);
    TABLE_EACH(bound, bounds) {
        AUTO_STRV struct strv all = { 0 };
        JSON_EACH(config, configs)
            json_to_strv(json_object_get(config, *bound), &all);
        strv_sort_unique(&all);
        if (!unrestricted && all.len > 0)
            json_object_set_new(result, *bound, json_from_strv(&all));
    }
}

static void combine(UNUSED struct check *c, const json_t *requests, json_t *merged)
{
    combine_phase("install", requests, merged);
    combine_phase("runtime", requests, merged);
}

static void grants(const json_t *config, json_t *surface)
{
    JSON_EACH(phase, json_object_get(config, "phase")) {
        if (is_unrestricted(config))
            surface_add(surface, "ssh-agent %s", json_string_value(phase));
        TABLE_EACH(bound, bounds)
            JSON_EACH(item, json_object_get(config, *bound))
                surface_add(surface, "ssh-agent %s %s %s", json_string_value(phase), *bound, json_string_value(item));
    }
}

static bool widens(const struct grant *grant, bool added, const struct surfaces *surfaces)
{
    const char *phase = grant->word[1] ?: "";
    const char *at = streq(grant->word[2], "authenticate") ? strchr(grant->word[3] ?: "", '@') : NULL;
    return added && !surface_has(surfaces->before, "ssh-agent %s", phase) &&
           !(at && surface_has(surfaces->before, "ssh-agent %s authenticate %s", phase, at + 1));
}

static char *describe(const struct grant *grant, const char **ret_detail)
{
    const char *when = phase_words(grant->word[1]);
    *ret_detail = grant->word[3];
    if (streq(grant->word[2], "sign"))
        return xasprintf("sign with your SSH keys%s, in the namespaces", when);
    if (streq(grant->word[2], "authenticate"))
        return xasprintf("log in with your SSH keys%s to", when);
    return xasprintf("sign ANYTHING, logins included, with every key in your SSH agent%s", when);
}

const struct capability_type type_ssh_agent = {
    .type = SANDBOX_TYPE("ssh-agent@1"),
    .live = true,
    .config = &config_shape,
    .keys = keys,
    .combine = combine,
    .grants = grants,
    .grant_kind = &(const struct grant_kind){ "ssh-agent", 4, true, describe, widens },
};
