/* Changing what sandboxes may do, apart from their Kits: the user's network rules, and approvals. */
#include "image/reference.h"
#include "sandbox/attach.h"
#include "sandbox/kitbox.h"
#include "store/approvals.h"

int kitbox_edit_network(struct sandbox *sandbox, const struct network_edit *edit, struct error *err)
{
    return network_edit_stored(edit, false, sandbox, err);
}

int kitbox_list_approvals(json_t **ret, struct error *err)
{
    return approvals_list(ret, err);
}

/* The origin that a reference stands for, worked out without the network, and also for a folder that is gone. */
static char *origin_of(const char *ref)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_REFERENCE struct reference parsed = { 0 };
    char *path = realpath(ref, NULL);
    if (path || reference_parse(ref, &parsed, &ignored) < 0)
        return path ?: xstrdup(ref);
    if (!parsed.layout)
        return reference_origin(&parsed);
    AUTO_FREE char *layout = realpath(parsed.layout, NULL);
    return xasprintf(LAYOUT_PREFIX "%s", layout ?: parsed.layout);
}

int kitbox_revoke_approval(const char *reference, struct error *err)
{
    AUTO_FREE char *origin = origin_of(reference);
    int r = approvals_revoke(reference, err);
    if (r == -ENOENT)
        r = approvals_revoke(origin, err);
    return r < 0 ? r : attach_enforce_approvals(err);
}
