#include "caps/credential/credential.h"

#include <ctype.h>

#include "base/alloc.h"
#include "caps/credential/file.h"
#include "caps/rows.h"
#include "credential/rule.h"
#include "secret/binding.h"
#include "secret/logins.h"

/* What is wrong with the request itself, whatever is stored. */
static int check_presentation(const struct binding *binding, struct error *err)
{
    JSON_EACH(declared, json_object_get(json_object_get(binding->config, "apiKey"), "inject")) {
        struct credential_rule rule;
        int r = credential_rule_parse(declared, &rule, err);
        if (r < 0)
            return r;
    }
    AUTO_JSON json_t *hosts = json_copy(json_object_get(binding->oauth, "resourceHosts")) ?: json_array();
    json_array_append(hosts, json_object_get(json_object_get(binding->oauth, "tokenEndpoint"), "host"));
    JSON_EACH(host, hosts) {
        struct host_pattern pattern;
        int r = credential_host_parse(json_string_value(host), &pattern, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static char *refuse(const struct cap_request *request)
{
    const json_t *config = request->config;
    AUTO_ERROR struct error err = { 0 };
    AUTO_BINDING struct binding binding = { 0 };
    if (binding_load(request->sandbox_name, config, &binding, &err) < 0 || check_presentation(&binding, &err) < 0)
        return take_ptr(&err.message);

    /* Were an optional request skipped for want of a login, the first login would land in the sandbox. */
    const json_t *oauth = json_object_get(config, "oauth");
    bool can_log_in = json_is_object(json_object_get(oauth, "tokenEndpoint"));
    if (binding.key || binding.login || (can_log_in && (request->optional || binding.awaits_login)))
        return NULL;

    const char *service = binding.service;
    if (can_log_in)
        return xasprintf("no secret is stored for %s; run `kitbox secret set %s --login` to log in inside the "
                         "sandbox for all sandboxes, or add `--sandbox NAME` for only the one of that name%s",
                         service, service, binding.key_sentinel ? "; to store a key, leave out --login" : "");
    if (binding.key_sentinel)
        return xasprintf("no secret is stored for %s; run `kitbox secret set %s`", service, service);
    return xasprintf("no login is stored for %s; log in from a Kit that names its token endpoint", service);
}

static void set_mode(json_t *env, const char *service, const char *mode)
{
    AUTO_FREE char *variable = xasprintf("SBX_CRED_%s_MODE", service);
    for (char *c = variable; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    json_object_set_new(env, variable, json_string(mode));
}

static int add_file(const struct binding *binding, json_t *files, struct error *err)
{
    const json_t *file = json_object_get(binding->oauth, "credentialFile");
    if (!json_is_object(file) || !streq(binding_mode(binding), "oauth"))
        return 0;

    const json_t *sentinels = json_object_get(binding->oauth, "sentinels");
    struct credential_values values = {
        .access_token = json_get_text(sentinels, "accessToken"),
        .refresh_token = json_get_text(sentinels, "refreshToken"),
        .scope = json_get_text(binding->login, "scope"),
        .api_key = binding->key ? binding->key_sentinel : NULL,
    };
    AUTO_BUF struct buf content = { 0 };
    int r = credential_file_render(file, &values, &content, err);
    if (r < 0)
        return error_wrap(err, r, "the credential file for %s", binding->service);
    return json_array_append_new(
        files, json_pack("{s:s, s:s}", "path", json_get_text(file, "path"), "content", buf_str(&content)));
}

static const char *key_variable(const struct binding *binding)
{
    return json_get_text(json_object_get(binding->config, "apiKey"), "name");
}

/* Whether the sandbox gets the key itself, because the Kit gives the proxy no place to put it. */
static bool exposes_key(const struct binding *binding)
{
    const json_t *api_key = json_object_get(binding->config, "apiKey");
    return binding->key && *key_variable(binding) && !json_get_bool(api_key, "proxyManaged") &&
           json_array_size(json_object_get(api_key, "inject")) == 0;
}

static bool is_for_phase(const json_t *config, const struct setup *setup)
{
    return json_has_str(json_object_get(config, "phase"), setup->phase);
}

static int observe_request(const struct sandbox *sandbox, const json_t *config, const struct setup *setup,
                           struct bound_credential *bound, struct error *err)
{
    /* A damaged secret does not hold up a command. The proxy reports it when a request needs it. */
    AUTO_ERROR struct error ignored = { 0 };
    bool saves = setup->parts & SETUP_SAVE;
    bool must_load = saves || ((setup->parts & SETUP_SECRET_FILES) && is_for_phase(config, setup));
    int r = binding_load(sandbox->name, config, &bound->binding, must_load ? err : &ignored);
    if (r < 0 && must_load)
        return r;

    bool needs_value = saves || ((setup->parts & SETUP_COMMANDS) && is_for_phase(config, setup));
    if (!needs_value || !exposes_key(&bound->binding))
        return 0;
    r = secret_value(bound->binding.key, &bound->exposed_key, err);
    return r < 0 ? error_wrap(err, r, "the secret for %s", bound->binding.service) : 0;
}

static int observe(const struct sandbox *sandbox, const struct setup *setup, void *facts, struct error *err)
{
    credential_facts *credentials = facts;
    REQUESTS_EACH(request, sandbox->plan, SANDBOX_TYPE("credential@1")) {
        struct bound_credential bound = { 0 };
        int r = observe_request(sandbox, json_object_get(request, "config"), setup, &bound, err);
        LIST_ADD(credentials, bound);
        if (r < 0)
            return r;
    }
    return 0;
}

static void free_facts(void *facts)
{
    credential_facts *credentials = facts;
    LIST_EACH(bound, credentials) {
        binding_free(&bound->binding);
        json_decref(bound->exposed_key);
    }
    free(credentials->items);
}

static void add_variables(const struct bound_credential *bound, struct setup *setup)
{
    const struct binding *binding = &bound->binding;
    const char *variable = key_variable(binding);
    if (binding->key && *variable && is_for_phase(binding->config, setup)) {
        json_t *value = bound->exposed_key ? json_incref(bound->exposed_key) : json_string(binding->key_sentinel);
        json_object_set_new(setup->variables, variable, value);
    }
    /* In every phase: install hooks read it to set an agent up for its runtime credential. */
    if (*variable || json_is_object(json_object_get(binding->config, "oauth")))
        set_mode(setup->variables, binding->service, binding_mode(binding));
}

/* An agent may have written the credential file itself, so it is left out whether or not kitbox made it. */
static void keep_from_templates(const struct bound_credential *bound, struct setup *setup)
{
    const json_t *file = json_object_get(json_object_get(bound->binding.config, "oauth"), "credentialFile");
    if (json_get_str(file, "path"))
        strv_add(&setup->unsaved, json_get_text(file, "path"));
    if (bound->exposed_key)
        json_object_set(setup->secrets, bound->binding.service, bound->exposed_key);
}

static int contribute(UNUSED const struct sandbox *sandbox, const void *facts, struct setup *setup, struct error *err)
{
    LIST_EACH(bound, (const credential_facts *)facts) {
        if (setup->parts & SETUP_COMMANDS)
            add_variables(bound, setup);
        if (setup->parts & SETUP_SAVE)
            keep_from_templates(bound, setup);
        if (!(setup->parts & SETUP_SECRET_FILES) || !is_for_phase(bound->binding.config, setup))
            continue;
        int r = add_file(&bound->binding, setup->files, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Forgets the secrets that were stored for this sandbox alone. */
static int forget(const struct sandbox *sandbox, struct error *err)
{
    int r = logins_forget(sandbox, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *names = NULL;
    r = secret_list(&names, err);
    JSON_EACH(name, names)
        if (r >= 0 && streq(json_get_str(name, "sandbox"), sandbox->name))
            r = secret_remove(secret_name_of(name), err);
    return MIN(r, 0);
}

const struct cap_type cap_credential = {
    .types = { SANDBOX_TYPE("credential@1") },
    .refuse = refuse,
    .parts = SETUP_SECRET_FILES | SETUP_COMMANDS | SETUP_SAVE,
    .observe = observe,
    .facts_size = sizeof(credential_facts),
    .free_facts = free_facts,
    .contribute = contribute,
    .forget = forget,
};
