#include "sandbox/support.h"

#include "base/alloc.h"
#include "compose/plan.h"
#include "sandbox/credentials.h"
#include "sandbox/ports.h"
#include "sandbox/resources.h"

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

/* A type that is not listed here is not enforced, and so is never granted. */
static const struct {
    const char *type;
    char *(*refusal)(const struct plan_request *request, const json_t *config, bool optional);
} enforced[] = {
    { SANDBOX_TYPE("credential@1"), refuse_credential },
    { SANDBOX_TYPE("network-policy@1") },
    { SANDBOX_TYPE("network-policy@2") },
    { SANDBOX_TYPE("port@1"), refuse_port },
    { SANDBOX_TYPE("resources@1"), refuse_resources },
    { SANDBOX_TYPE("sbx@1") },
};

char *support_refusal(const struct plan_request *request, const char *type, const json_t *config, bool optional)
{
    TABLE_EACH(row, enforced)
        if (streq(row->type, type))
            return row->refusal ? row->refusal(request, config, optional) : NULL;
    return xstrdup("this kitbox does not enforce it; use a Kit that does not require it");
}
