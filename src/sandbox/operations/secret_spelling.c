#include "sandbox/operations/secret_spelling.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/spelling.h"
#include "kit/capability.h"
#include "kit/descriptor.h"
#include "store/builtin.h"
#include "store/record.h"

/* At any depth, since requests may be in groups. */
static void add_services(const json_t *value, struct strv *services)
{
    const char *service = json_get_str(json_object_get(value, "config"), "service");
    if (service && streq(json_get_str(value, "type"), SANDBOX_TYPE("credential@1")))
        strv_add(services, service);
    JSON_EACH(item, value)
        add_services(item, services);
    JSON_EACH_KEY(key, field, value)
        add_services(field, services);
}

static void add_services_of_builtin(const char *name, struct strv *services)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_FREE char *path = NULL;
    AUTO_BUF struct buf text = { 0 };
    AUTO_KIT struct kit kit = { 0 };
    if (builtin_descriptor(name, &path, &ignored) == 0 && read_file_at(AT_FDCWD, path, KIT_SIZE_LIMIT, &text) >= 0 &&
        kit_parse(path, buf_slice(&text), KIT_AUTHORED, &kit, &ignored) == 0)
        add_services(kit.written, services);
}

static void add_services_of_sandboxes(struct strv *services)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_STRV struct strv names = { 0 };
    sandbox_list_names(&names, &ignored);
    STRV_EACH(name, &names) {
        AUTO_SANDBOX struct sandbox sandbox = { 0 };
        if (sandbox_load(name, &sandbox, &ignored) == 0)
            add_services(sandbox.plan, services);
    }
}

void secret_point_out_slip(const char *service)
{
    AUTO_STRV struct strv kits = { 0 }, services = { 0 }, of_namesake = { 0 };
    builtin_list(&kits);
    STRV_EACH(kit, &kits)
        add_services_of_builtin(kit, &services);
    if (!strv_contains(&services, service))
        add_services_of_sandboxes(&services);
    if (strv_contains(&services, service))
        return;
    /* The agent's name is often given for that of its service. */
    const char *guess = spelling_guess(service, &services), *namesake = spelling_nearest(service, &kits);
    if (!guess && namesake)
        add_services_of_builtin(namesake, &of_namesake);
    guess = of_namesake.len > 0 ? of_namesake.items[0] : guess;
    if (guess)
        notice("no built-in Kit and no sandbox asks for the service '%s'; did you mean '%s'? 'kitbox secret rm' "
               "removes a secret",
               service, guess);
}
