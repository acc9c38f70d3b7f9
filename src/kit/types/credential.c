/* credential@1 */
#include <ctype.h>

#include "kit/expand.h"
#include "kit/types/types.h"
#include "policy/inject.h"

static const char *rule_service(const char *text)
{
    return strlen(text) <= 64 && spelled_with(slice_of(text), LOWER DIGITS, LOWER DIGITS "-", LOWER DIGITS)
               ? NULL
               : "must be up to 64 lowercase letters, digits and hyphens";
}

static void check_api_key(struct check *c, json_t *key)
{
    if (!json_object_get(key, "name") && json_array_size(json_object_get(key, "inject")) == 0)
        check_fail_as(c, PROBLEM_UNUSED_API_KEY, NULL, "an apiKey needs a name, inject rules, or both");
}

static void check_placeholders(struct check *c, const char *text)
{
    static const char *const known[] = { "{{.AccessToken}}", "{{.RefreshToken}}", "{{.ExpiresAt}}", "{{.Scopes}}",
                                         "{{.PrimaryApiKey}}" };
    for (; (text = strstr(text, "{{.")); text++) {
        bool is_known = false;
        TABLE_EACH(name, known)
            is_known |= after_prefix(text, *name) != NULL;
        if (!is_known) {
            check_fail(c, NULL,
                       "unknown placeholder; there are {{.AccessToken}}, {{.RefreshToken}}, "
                       "{{.ExpiresAt}}, {{.Scopes}} and {{.PrimaryApiKey}}");
            return;
        }
    }
}

static void check_structure(struct check *c, const json_t *value, bool toml)
{
    if (json_is_string(value))
        check_placeholders(c, json_string_value(value));
    if (json_is_null(value) && toml)
        check_fail(c, NULL, "TOML has no null");
    JSON_EACH(item, value) {
        size_t mark = check_enter_index(c, item_index);
        check_structure(c, item, toml);
        check_leave(c, mark);
    }
    JSON_EACH_KEY(key, item, value) {
        size_t mark = check_enter(c, key);
        check_structure(c, item, toml);
        check_leave(c, mark);
    }
}

static void check_file(struct check *c, json_t *file)
{
    size_t mark = check_enter(c, "structure");
    check_structure(c, json_object_get(file, "structure"), streq(json_get_str(file, "format"), "toml"));
    check_leave(c, mark);
}

static void check_config(struct check *c, json_t *config)
{
    if (!json_object_get(config, "apiKey") && !json_object_get(config, "oauth"))
        check_fail_as(c, PROBLEM_CREDENTIAL_WITHOUT_KIND, NULL, "a credential needs apiKey, oauth, or both");
}

static const struct shape inject = {
    SHAPE_OBJECT,
    .fields = FIELDS({ "domain", &shape_host, .required = true }, { "header", &shape_text }, { "format", &shape_text },
                     { "scheme", &shape_text }, { "username", &shape_text }),
};

static const struct shape api_key = {
    SHAPE_OBJECT,
    .fields = FIELDS({ "name", &shape_variable, .blank_is_absent = true }, { "proxyManaged", &shape_bool },
                     { "inject", LIST_OF(&inject) }),
    .check = check_api_key,
};

static const struct shape file = {
    SHAPE_OBJECT,
    .fields =
        FIELDS({ "path", SHAPE(SHAPE_TEXT, .rule = rule_not_blank), .required = true },
               { "structure", &shape_free_map }, { "format", SHAPE(SHAPE_TEXT, .choices = CHOICES("json", "toml")) }),
    .check = check_file,
};

static const struct field oauth_fields[] = {
    { "tokenEndpoint",
      SHAPE(SHAPE_OBJECT, .fields = FIELDS({ "host", &shape_host, .required = true }, { "path", &shape_text })) },
    { "resourceHosts", LIST_OF(&shape_host) },
    { "sentinels",
      SHAPE(SHAPE_OBJECT, .fields = FIELDS({ "accessToken", &shape_text }, { "refreshToken", &shape_text })) },
    { "credentialFile", &file },
    { "responseFields",
      SHAPE(SHAPE_OBJECT, .fields = FIELDS({ "accessToken", &shape_text }, { "refreshToken", &shape_text },
                                           { "expiresIn", &shape_text })) },
    { "passthrough", &shape_bool },
    { NULL },
};

static const struct shape config_shape = {
    SHAPE_OBJECT,
    .fields = FIELDS({ "service", SHAPE(SHAPE_TEXT, .rule = rule_service), .required = true },
                     { "phase", &shape_phases, .required = true }, { "apiKey", &api_key },
                     { "oauth", SHAPE(SHAPE_OBJECT, .fields = oauth_fields) }),
    .no_nulls = true,
    .check = check_config,
};

static void keys(const json_t *config, struct strv *list)
{
    JSON_EACH(phase, json_object_get(config, "phase"))
        strv_add_owned(list,
                       xasprintf("the service %s at %s", json_get_text(config, "service"), json_string_value(phase)));
}

static const char *merge(UNUSED json_t *into, UNUSED const json_t *config)
{
    return "a credential has one owner; drop one of the Kits";
}

static const json_t *inject_rules(const json_t *config)
{
    return json_object_get(json_object_get(config, "apiKey"), "inject");
}

static void judge_phase(struct check *c, const json_t *requests, const char *phase)
{
    AUTO_JSON json_t *allowed = json_object();
    JSON_EACH(request, requests)
        if (streq(capability_key_space(json_get_str(request, "type")), NETWORK_KEY_SPACE))
            network_allowed_names(json_object_get(request, "config"), phase, allowed);
    JSON_EACH_KEY(host, value, allowed)
        if (streq(host, "*") || has_reference(host))
            return;

    JSON_EACH(request, requests) {
        const json_t *config = json_object_get(request, "config");
        if (!streq(json_get_str(request, "type"), type_credential.type) ||
            !json_has_str(json_object_get(config, "phase"), phase))
            continue;
        JSON_EACH(rule, inject_rules(config)) {
            const char *domain = json_get_text(rule, "domain");
            AUTO_FREE char *name = network_host_name(domain);
            AUTO_FREE char *field = xasprintf("config.apiKey.inject[%zu].domain", rule_index);
            if (!has_reference(domain) && !json_object_get(allowed, name))
                check_fail_request(c, request, field,
                                   "the inject domain %s is not in the network policy's %s allow list", domain, phase);
        }
    }
}

static void warn_of_idle_rules(struct check *c, const json_t *config)
{
    JSON_EACH(rule, inject_rules(config))
        if (!inject_form_of(rule).header)
            check_warn(c, NULL, "the inject rule for %s names no header and no scheme, so it does not send the %s key",
                       json_get_text(rule, "domain"), json_get_text(config, "service"));
}

static void judge(struct check *c, const json_t *requests, bool complete)
{
    JSON_EACH(request, requests)
        if (streq(json_get_str(request, "type"), type_credential.type))
            warn_of_idle_rules(c, json_object_get(request, "config"));
    if (complete) {
        judge_phase(c, requests, "install");
        judge_phase(c, requests, "runtime");
    }
}

static void add_host_grant(json_t *surface, const char *start, const char *use, const char *host, const char *end)
{
    AUTO_FREE char *name = host_folded(host);
    surface_add(surface, "%s %s %s%s", start, use, name, end);
}

/* An origin may echo or publish one header and keep another to itself, so the form counts as well as the host. */
static char *describe_form(const json_t *rule)
{
    struct inject_form form = inject_form_of(rule);
    const char *scheme = json_get_text(rule, "scheme");
    if (has_reference(scheme) || has_reference(form.header))
        return xasprintf(" (%s: %s %s)", form.header, scheme, form.format ?: "Basic");
    AUTO_FREE char *header = xstrdup(form.header);
    for (char *c = header; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    bool is_usual = streq(header, INJECT_USUAL_HEADER) && streq(form.format, INJECT_USUAL_FORMAT);
    return is_usual ? xstrdup("") : xasprintf(" (%s: %s)", header, form.format ?: "Basic");
}

/* The proxy masks the fields that `responseFields` names, so naming others could let a real token through. */
static void add_oauth_grants(json_t *surface, const char *start, const json_t *oauth)
{
    const json_t *endpoint = json_object_get(oauth, "tokenEndpoint");
    const json_t *fields = json_object_get(oauth, "responseFields"), *passes = json_object_get(oauth, "passthrough");
    if (endpoint) {
        AUTO_FREE char *names = json_object_size(fields) > 0 ? json_canonical(fields) : NULL;
        AUTO_FREE char *end =
            xasprintf(" %s%s%s", json_get_str(endpoint, "path") ?: "**", names ? " " : "", names ?: "");
        add_host_grant(surface, start, "oauth-token", json_get_text(endpoint, "host"), end);
    }
    JSON_EACH(host, json_object_get(oauth, "resourceHosts"))
        add_host_grant(surface, start, "oauth-resource", json_string_value(host), "");
    if (passes && !json_is_false(passes))
        surface_add(surface, "%s oauth-passthrough", start);
}

/* The specification counts the service alone. Where its secret can go is counted here too. */
static void grants(const json_t *config, json_t *surface)
{
    const json_t *key = json_object_get(config, "apiKey");
    JSON_EACH(phase, json_object_get(config, "phase")) {
        AUTO_FREE char *start =
            xasprintf("credential %s %s", json_string_value(phase), json_get_text(config, "service"));
        surface_add(surface, "%s", start);
        JSON_EACH(rule, inject_rules(config)) {
            if (!inject_form_of(rule).header)
                continue;
            AUTO_FREE char *form = describe_form(rule);
            add_host_grant(surface, start, "inject", json_get_text(rule, "domain"), form);
        }
        if (key && json_array_size(inject_rules(config)) == 0 && !json_get_bool(key, "proxyManaged"))
            surface_add(surface, "%s exposed", start);
        add_oauth_grants(surface, start, json_object_get(config, "oauth"));
    }
}

static char *describe(const struct grant *grant, const char **ret_detail)
{
    static const struct {
        const char *use, *before, *after;
    } uses[] = {
        { "inject", "have your ", " key added to its requests to" },
        { "exposed", "see your REAL ", " key, which enters the sandbox" },
        { "oauth-token", "sign in to ", " through" },
        { "oauth-resource", "have your ", " sign-in added to its requests to" },
        { "oauth-passthrough", "see your REAL ", " sign-in tokens, which enter the sandbox" },
    };
    const char *service = grant->word[2] ?: "", *when = phase_words(grant->word[1]);
    *ret_detail = grant->word[4];
    TABLE_EACH(row, uses)
        if (streq(row->use, grant->word[3]))
            return xasprintf("%s%s%s%s%s", when + (*when == ' '), *when ? ", " : "", row->before, service, row->after);
    return xasprintf("use your %s credential%s", service, when);
}

const struct capability_type type_credential = {
    .type = SANDBOX_TYPE("credential@1"),
    .live = true,
    .config = &config_shape,
    .keys = keys,
    .merge = merge,
    .judge = judge,
    .grants = grants,
    .grant_kind = &(const struct grant_kind){ "credential", 5, .describe = describe },
};
