#include "secret/announce.h"

#include "control/control.h"
#include "secret/binding.h"

static bool is_granted(const struct sandbox *sandbox, const char *service)
{
    AUTO_JSON json_t *configs = binding_configs(sandbox->plan, NULL);
    JSON_EACH(config, configs)
        if (streq(json_get_str(config, "service"), service))
            return true;
    return false;
}

static int reload_if_granted(const char *name, const char *service, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = sandbox_load(name, &sandbox, err);
    if (r == -ENOENT)
        return 0;
    if (r < 0)
        return r;
    if (!is_granted(&sandbox, service))
        return 0;
    return control_reload(&sandbox, err);
}

/* One sandbox's failure does not keep the others from being told. */
int secret_announce(struct secret_name name, struct error *err)
{
    AUTO_STRV struct strv sandboxes = { 0 };
    int result = sandbox_list_names(&sandboxes, err);
    STRV_EACH(each, &sandboxes) {
        if (name.sandbox && !streq(name.sandbox, each))
            continue;
        AUTO_ERROR struct error failure = { 0 };
        int r = reload_if_granted(each, name.service, &failure);
        if (r < 0)
            result = error_set(err, r,
                               "the store has changed, but %s may still use the old secret (%s); "
                               "run `kitbox stop %s`",
                               each, failure.message, each);
    }
    return result;
}
