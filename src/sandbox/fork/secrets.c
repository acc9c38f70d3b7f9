#include "sandbox/fork/secrets.h"

#include "secret/secrets.h"

static int copy_key(struct secret_name name, const char *fork_name, struct error *err)
{
    AUTO_JSON json_t *record = NULL, *value = NULL;
    int r = secret_load(name, &record, err);
    if (r < 0 || !record)
        return r;
    /* Each needs an item of its own in the keyring, since an item goes with the record that names it. */
    bool in_keyring = streq(json_get_str(record, "source"), "keyring");
    r = in_keyring ? secret_value(record, &value, err) : 0;
    if (r < 0)
        return r;
    json_object_del(record, "item");
    name.sandbox = fork_name;
    r = secret_check_name(name, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int lock = secret_lock(name, err);
    return lock < 0 ? lock : secret_save(name, record, value, SECRET_IN_KEYRING, err);
}

static bool is_own(struct secret_name name, const char *kind, const struct sandbox *sandbox)
{
    return streq(name.sandbox, sandbox->name) && streq(name.kind, kind);
}

int fork_secrets_copy(const struct sandbox *source, const struct sandbox *fork, struct error *err)
{
    AUTO_JSON json_t *names = NULL;
    int r = secret_list(&names, err);
    if (r < 0)
        return r;
    JSON_EACH(each, names) {
        struct secret_name name = secret_name_of(each);
        r = is_own(name, SECRET_KEY, source) ? copy_key(name, fork->name, err) : 0;
        if (r < 0)
            return error_wrap(err, r, "cannot copy the secret for %s", name.service);
    }
    return 0;
}

void fork_secrets_report(const struct sandbox *source)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_JSON json_t *names = NULL;
    secret_list(&names, &ignored);
    JSON_EACH(each, names) {
        struct secret_name name = secret_name_of(each);
        AUTO_JSON json_t *login = NULL;
        if (is_own(name, SECRET_LOGIN, source) && secret_load(name, &login, &ignored) == 0 && login &&
            !streq(json_get_str(login, "source"), "none"))
            notice("the login for %s stays with sandbox '%s'. Log in again in each fork, or use it in all sandboxes: "
                   "kitbox secret share %s --sandbox %s",
                   name.service, source->name, name.service, source->name);
    }
}
