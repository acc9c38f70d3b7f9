#include "secret/logins.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "secret/binding.h"

static struct secret_name shared_name(struct secret_name own)
{
    return (struct secret_name){ own.service, own.kind, NULL };
}

static bool holds_login(const json_t *record)
{
    return record && !streq(json_get_str(record, "source"), "none");
}

/* Null also for a record that cannot be read, which the commands that use it report. */
static json_t *load_login(struct secret_name name)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_JSON json_t *record = NULL;
    secret_load(name, &record, &ignored);
    return holds_login(record) ? take_ptr(&record) : NULL;
}

static int load_both(struct secret_name own, json_t **ret_shared, json_t **ret_private, struct error *err)
{
    int r = secret_load(shared_name(own), ret_shared, err);
    if (r < 0)
        return r;
    return secret_load(own, ret_private, err);
}

/* The user may have asked both for a shared login and for one of the sandbox's own. Then the later request counts. */
int login_is_invited(struct secret_name own, struct error *err)
{
    AUTO_JSON json_t *shared = NULL, *private = NULL;
    int r = load_both(own, &shared, &private, err);
    if (r < 0)
        return r;
    json_int_t private_since = json_get_int(private, "made");
    if (private_since == 0)
        private_since = json_get_int(private, "updated");
    return json_get_bool(shared, "invited") && json_get_int(shared, "updated") > private_since;
}

/* The login is moved and not copied, since its refresh token may work only once. */
int login_share(struct secret_name own, struct error *err)
{
    AUTO_JSON json_t *shared = NULL, *private = NULL;
    AUTO_CLOSE int shared_lock = secret_lock(shared_name(own), err);
    if (shared_lock < 0)
        return shared_lock;
    AUTO_CLOSE int own_lock = secret_lock(own, err);
    if (own_lock < 0)
        return own_lock;
    int r = load_both(own, &shared, &private, err);
    if (r < 0)
        return r;
    if (!holds_login(private) && holds_login(shared) && streq(json_get_str(shared, "madeIn"), own.sandbox))
        return 0;
    if (!holds_login(private))
        return error_set(err, -ENOENT, "sandbox '%s' has no login of its own for %s; see `kitbox secret ls`",
                         own.sandbox, own.service);
    if (holds_login(shared))
        return error_set(err, -EEXIST,
                         "another login for %s is shared already; to give that up, run `kitbox secret rm %s --login`",
                         own.service, own.service);

    /* Where a service has both a key and a login, the newer is used. The user means this one, so it counts as made now. */
    json_object_update_new(private, json_pack("{s:I, s:s}", "made", (json_int_t)realtime_ms(), "madeIn", own.sandbox));
    r = secret_save(own, private, NULL, SECRET_ANYWHERE, err);
    if (r < 0)
        return r;
    return secret_rename(own, shared_name(own), err);
}

int login_owners(const char *service, struct strv *ret, struct error *err)
{
    AUTO_JSON json_t *names = NULL;
    int r = secret_list(&names, err);
    if (r < 0)
        return r;
    JSON_EACH(each, names) {
        struct secret_name name = secret_name_of(each);
        if (!name.sandbox || !streq(name.service, service) || !streq(name.kind, SECRET_LOGIN))
            continue;
        AUTO_JSON json_t *login = load_login(name);
        if (login)
            strv_add(ret, name.sandbox);
    }
    return 0;
}

static void report_login(const struct sandbox *sandbox, const char *service, int64_t since)
{
    struct secret_name own = { service, SECRET_LOGIN, sandbox->name };
    AUTO_JSON json_t *login = load_login(own);
    if (!login)
        login = load_login(shared_name(own));
    if (json_get_int(login, "made") < since || !streq(json_get_str(login, "madeIn"), sandbox->name))
        return;
    if (!json_get_str(login, "sandbox"))
        notice("the login for %s now serves every sandbox that is granted it", service);
    else if (!sandbox->settings.ephemeral)
        notice("the login for %s serves only this sandbox; to use it in all: kitbox secret share %s --sandbox %s",
               service, service, sandbox->name);
}

void logins_report(const struct sandbox *sandbox, int64_t since)
{
    AUTO_JSON json_t *configs = binding_configs(sandbox->plan, NULL), *services = json_object();
    JSON_EACH(config, configs)
        if (json_is_object(json_object_get(config, "oauth")))
            json_object_set(services, json_get_text(config, "service"), config);
    JSON_EACH_KEY(service, config, services)
        report_login(sandbox, service, since);
}

int logins_forget(const struct sandbox *sandbox, struct error *err)
{
    AUTO_JSON json_t *names = NULL;
    int r = secret_list(&names, err);
    if (r < 0)
        return r;
    JSON_EACH(each, names) {
        struct secret_name name = secret_name_of(each);
        if (!streq(name.sandbox, sandbox->name) || !streq(name.kind, SECRET_LOGIN))
            continue;
        AUTO_JSON json_t *login = load_login(name);
        if (!login)
            continue;
        int removed = secret_remove(name, err);
        if (removed < 0)
            return removed;
        if (removed)
            notice(
                "the login for %s was removed with sandbox '%s'; to keep the next one, for all sandboxes, first run: "
                "kitbox secret set %s --login",
                name.service, sandbox->name, name.service);
    }
    return 0;
}
