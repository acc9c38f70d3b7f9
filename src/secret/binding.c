#include "secret/binding.h"

#include "base/alloc.h"
#include "compose/plan.h"
#include "credential/oauth_message.h"
#include "policy/host.h"
#include "secret/secrets.h"

void binding_free(struct binding *binding)
{
    free(binding->key_sentinel);
    json_decref(binding->oauth);
    json_decref(binding->key);
    json_decref(binding->login);
}

static void fill_default(json_t *oauth, const char *group, const char *key, const char *fallback)
{
    if (!json_is_object(json_object_get(oauth, group)))
        json_object_set_new(oauth, group, json_object());
    if (!*json_get_text(json_object_get(oauth, group), key))
        json_object_set_new(json_object_get(oauth, group), key, json_string(fallback));
}

static json_t *complete_oauth(const char *service, const json_t *declared)
{
    if (!json_is_object(declared) || json_get_bool(declared, "passthrough"))
        return NULL;
    json_t *oauth = json_deep_copy(declared);
    AUTO_FREE char *access = xasprintf(PLAIN_SENTINEL "-%s-access", service);
    AUTO_FREE char *refresh = xasprintf(PLAIN_SENTINEL "-%s-refresh", service);
    fill_default(oauth, "sentinels", "accessToken", access);
    fill_default(oauth, "sentinels", "refreshToken", refresh);
    fill_default(oauth, "responseFields", "accessToken", "access_token");
    fill_default(oauth, "responseFields", "refreshToken", "refresh_token");
    fill_default(oauth, "responseFields", "expiresIn", "expires_in");
    return oauth;
}

/*
 * Any Kit can ask for any service name. A login's tokens must not go to a Kit that uses the same name for another
 * provider, so the Kit's token endpoint must be the host at which the login was made.
 */
static bool is_from_same_provider(const json_t *login, const json_t *oauth)
{
    const char *declared = json_get_str(json_object_get(oauth, "tokenEndpoint"), "host");
    if (!declared)
        return true;
    const char *used = json_get_text(json_object_get(login, "endpoint"), "host");
    struct host_pattern pattern, made_at;
    if (host_pattern_parse(declared, &pattern) || host_pattern_parse(used, &made_at))
        return false;
    return host_patterns_overlap(&pattern, &made_at);
}

int binding_load(const char *sandbox, const json_t *config, struct binding *ret, struct error *err)
{
    const char *service = json_get_text(config, "service");
    *ret = (struct binding){ config, service, .oauth = complete_oauth(service, json_object_get(config, "oauth")) };
    if (json_is_object(json_object_get(config, "apiKey"))) {
        ret->key_sentinel = xasprintf(PLAIN_SENTINEL "-%s", service);
        int r = secret_find((struct secret_name){ service, SECRET_KEY, sandbox }, &ret->key, err);
        if (r < 0)
            return r;
    }
    if (!json_is_object(json_object_get(config, "oauth")))
        return 0;

    AUTO_JSON json_t *login = NULL;
    int r = secret_find((struct secret_name){ service, SECRET_LOGIN, sandbox }, &login, err);
    if (r < 0)
        return r;
    ret->awaits_login = streq(json_get_str(login, "source"), "none");
    if (login && !ret->awaits_login && ret->oauth && is_from_same_provider(login, ret->oauth))
        ret->login = take_ptr(&login);
    return 0;
}

const char *binding_mode(const struct binding *binding)
{
    if (!binding->login)
        return binding->key ? "apikey" : "none";
    if (!binding->key)
        return "oauth";
    bool own_key = json_get_str(binding->key, "sandbox"), own_login = json_get_str(binding->login, "sandbox");
    if (own_key != own_login)
        return own_key ? "apikey" : "oauth";
    return json_get_int(binding->key, "updated") > json_get_int(binding->login, "made") ? "apikey" : "oauth";
}

json_t *binding_configs(const json_t *plan, const char *phase)
{
    json_t *configs = json_array();
    JSON_EACH(request, json_object_get(plan, "capabilities")) {
        json_t *config = json_object_get(request, "config");
        if (streq(json_get_str(request, "type"), SANDBOX_TYPE("credential@1")) &&
            (!phase || json_has_str(json_object_get(config, "phase"), phase)))
            json_array_append(configs, config);
    }
    return configs;
}
