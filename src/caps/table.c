#include "caps/table.h"

#include "base/alloc.h"
#include "caps/credential/credential.h"
#include "caps/git_identity.h"
#include "caps/guest.h"
#include "caps/ports.h"
#include "caps/resources.h"
#include "caps/ssh_agent/ssh_agent.h"
#include "caps/storage.h"
#include "compose/plan.h"
#include "kit/capability.h"

static char *refuse_credential(const struct plan_request *request, const json_t *config, bool optional)
{
    return credentials_refusal(request->name, config, optional);
}

static char *refuse_port(UNUSED const struct plan_request *request, const json_t *config, UNUSED bool optional)
{
    return ports_refusal(config);
}

static char *refuse_resources(UNUSED const struct plan_request *request, const json_t *config, UNUSED bool optional)
{
    return resources_refusal(config);
}

static char *refuse_storage(UNUSED const struct plan_request *request, const json_t *config, UNUSED bool optional)
{
    return storage_refusal(config);
}

static char *refuse_git_identity(const struct plan_request *request, UNUSED const json_t *config, UNUSED bool optional)
{
    return git_identity_refusal(request->settings);
}

static char *refuse_skill(const struct plan_request *request, const json_t *config, UNUSED bool optional)
{
    const char *reason = json_get_str(request->unmet_skills, json_get_text(config, "name"));
    return reason ? xstrdup(reason) : NULL;
}

static char *refuse_ssh_agent(const struct plan_request *request, UNUSED const json_t *config, UNUSED bool optional)
{
    return ssh_agent_refusal(ssh_agent_socket(request->settings));
}

static char *refuse_without_vm(const struct plan_request *request, UNUSED const json_t *config, UNUSED bool optional)
{
    return guest_refusal(request->settings->isolation);
}

static char *refuse_usb(const struct plan_request *request, const json_t *config, UNUSED bool optional)
{
    return guest_usb_refusal(request->settings->isolation, config);
}

/* A type that is not listed here is not enforced, and so is never granted. */
static const struct {
    const char *type;
    char *(*refusal)(const struct plan_request *request, const json_t *config, bool optional);
} enforced[] = {
    { SANDBOX_TYPE("agent-context@1") },
    { SANDBOX_TYPE("agent-context@2") },
    { SANDBOX_TYPE("agent-skill@1"), refuse_skill },
    { SANDBOX_TYPE("agent-skills@1"), refuse_storage },
    { SANDBOX_TYPE("acp@1") },
    { SANDBOX_TYPE("agent-interactive-sessions@1") },
    { SANDBOX_TYPE("agent-sessions@1") },
    { SANDBOX_TYPE("credential@1"), refuse_credential },
    { SANDBOX_TYPE("dockerd@1"), refuse_without_vm },
    { SANDBOX_TYPE("git-identity@1"), refuse_git_identity },
    { SANDBOX_TYPE("host-mount@1"), refuse_storage },
    { SANDBOX_TYPE("kit-registry@1") },
    { SANDBOX_TYPE("lifecycle@1") },
    { SANDBOX_TYPE("long-running@1") },
    { SANDBOX_TYPE("network-policy@1") },
    { SANDBOX_TYPE("network-policy@2") },
    { SANDBOX_TYPE("port@1"), refuse_port },
    { SANDBOX_TYPE("privileged@1"), refuse_without_vm },
    { SANDBOX_TYPE("resources@1"), refuse_resources },
    { SANDBOX_TYPE("sbx@1") },
    { SANDBOX_TYPE("ssh-agent@1"), refuse_ssh_agent },
    { SANDBOX_TYPE("usb-device@1"), refuse_usb },
    { SANDBOX_TYPE("volume@1"), refuse_storage },
};

char *support_refusal(const struct plan_request *request, const char *type, const json_t *config, bool optional)
{
    if (strv_contains(&request->settings->rejected, type))
        return xstrdup("--reject-capability turns it down");
    TABLE_EACH(row, enforced)
        if (streq(row->type, type))
            return row->refusal ? row->refusal(request, config, optional) : NULL;
    return xstrdup("this kitbox does not enforce it; use a Kit that does not require it");
}

bool support_enforces(const char *type)
{
    TABLE_EACH(row, enforced)
        if (streq(row->type, type))
            return true;
    return false;
}

void support_types(enum isolation isolation, struct strv *types)
{
    AUTO_FREE char *no_vm = guest_refusal(isolation);
    TABLE_EACH(row, enforced)
        if (!no_vm || (row->refusal != refuse_without_vm && row->refusal != refuse_usb))
            strv_add(types, row->type);
    strv_sort_unique(types);
}

int support_reject(const struct strv *given, struct settings *settings, struct error *err)
{
    AUTO_STRV struct strv types = { 0 };
    STRV_EACH(name, given) {
        if (given->len == 1 && streq(name, "none"))
            break;
        AUTO_FREE char *type = xasprintf("%s%s", strchr(name, '/') ? "" : SANDBOX_TYPE(""), name);
        if (!capability_find(type)) {
            AUTO_FREE char *hint = capability_suggestion(type);
            return error_set(err, -EINVAL, "--reject-capability: kitbox does not know the type %s%s", type, hint);
        }
        strv_add(&types, type);
    }
    strv_sort_unique(&types);
    strv_free(&settings->rejected);
    settings->rejected = types;
    types = (struct strv){ 0 };
    return 0;
}
