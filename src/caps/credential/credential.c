#include "caps/credential/credential.h"

#include <ctype.h>

#include "base/alloc.h"
#include "caps/credential/file.h"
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

char *credentials_refusal(const char *name, const json_t *config, bool optional)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_BINDING struct binding binding = { 0 };
    if (binding_load(name, config, &binding, &err) < 0 || check_presentation(&binding, &err) < 0)
        return take_ptr(&err.message);

    /* Were an optional request skipped for want of a login, the first login would land in the sandbox. */
    const json_t *oauth = json_object_get(config, "oauth");
    bool can_log_in = json_is_object(json_object_get(oauth, "tokenEndpoint"));
    if (binding.key || binding.login || (can_log_in && (optional || binding.awaits_login)))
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

static int set_key_variable(const struct binding *binding, json_t *env, struct error *err)
{
    const json_t *api_key = json_object_get(binding->config, "apiKey");
    const char *variable = json_get_text(api_key, "name");
    if (!binding->key || !*variable)
        return 0;
    if (json_get_bool(api_key, "proxyManaged") || json_array_size(json_object_get(api_key, "inject")) > 0)
        return json_object_set_new(env, variable, json_string(binding->key_sentinel));

    json_t *value = NULL;
    int r = secret_value(binding->key, &value, err);
    if (r < 0)
        return error_wrap(err, r, "the secret for %s", binding->service);
    return json_object_set_new(env, variable, value);
}

int credentials_environment(const struct sandbox *sandbox, const char *phase, json_t *env, struct error *err)
{
    AUTO_JSON json_t *configs = binding_configs(sandbox->plan, NULL);
    JSON_EACH(config, configs) {
        AUTO_ERROR struct error reported_by_proxy = { 0 };
        AUTO_BINDING struct binding binding = { 0 };
        binding_load(sandbox->name, config, &binding, &reported_by_proxy);
        int r = json_has_str(json_object_get(config, "phase"), phase) ? set_key_variable(&binding, env, err) : 0;
        if (r < 0)
            return r;
        /* In every phase: install hooks read it to set an agent up for its runtime credential. */
        const json_t *api_key = json_object_get(config, "apiKey");
        if (*json_get_text(api_key, "name") || json_is_object(json_object_get(config, "oauth")))
            set_mode(env, binding.service, binding_mode(&binding));
    }
    return 0;
}

int credentials_exposed(const struct sandbox *sandbox, json_t *secrets, struct error *err)
{
    AUTO_JSON json_t *configs = binding_configs(sandbox->plan, NULL);
    JSON_EACH(config, configs) {
        AUTO_BINDING struct binding binding = { 0 };
        AUTO_JSON json_t *env = json_object();
        int r = binding_load(sandbox->name, config, &binding, err);
        if (r >= 0)
            r = set_key_variable(&binding, env, err);
        if (r < 0)
            return r;
        JSON_EACH_KEY(variable, value, env)
            if (!streq(json_string_value(value), binding.key_sentinel))
                json_object_set(secrets, binding.service, value);
    }
    return 0;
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

int credentials_files(const struct sandbox *sandbox, const char *phase, json_t *files, struct error *err)
{
    AUTO_JSON json_t *configs = binding_configs(sandbox->plan, phase);
    JSON_EACH(config, configs) {
        AUTO_BINDING struct binding binding = { 0 };
        int r = binding_load(sandbox->name, config, &binding, err);
        if (r == 0)
            r = add_file(&binding, files, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int credentials_forget(const struct sandbox *sandbox, struct error *err)
{
    AUTO_JSON json_t *names = NULL;
    int r = logins_forget(sandbox, err) ?: secret_list(&names, err);
    JSON_EACH(name, names)
        if (r >= 0 && streq(json_get_str(name, "sandbox"), sandbox->name))
            r = secret_remove(secret_name_of(name), err);
    return MIN(r, 0);
}
