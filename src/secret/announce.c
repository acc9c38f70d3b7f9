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

int secret_announce(struct secret_name name, struct error *err)
{
    AUTO_STRV struct strv sandboxes = { 0 };
    int result = sandbox_list_names(&sandboxes, err);
    STRV_EACH(each, &sandboxes) {
        if (name.sandbox && !streq(name.sandbox, each))
            continue;
        AUTO_ERROR struct error failure = { 0 };
        AUTO_SANDBOX struct sandbox sandbox = { 0 };
        int r = sandbox_load(each, &sandbox, &failure);
        if (r == -ENOENT || (r == 0 && !is_granted(&sandbox, name.service)))
            continue;
        if (r == 0)
            r = control_reload(&sandbox, &failure);
        if (r < 0)
            result = error_set(err, r,
                               "the store has changed, but %s may still use the old secret (%s); "
                               "run `kitbox stop %s`",
                               each, failure.message, each);
    }
    return result;
}
