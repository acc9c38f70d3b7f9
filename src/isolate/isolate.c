#include "isolate/isolate.h"

#include "base/alloc.h"
#include "isolate/ns/cgroup.h"
#include "isolate/ns/ns.h"

void isolate_spec_add(struct isolate_spec *spec, struct isolate_share share)
{
    spec->shares = xreallocarray(spec->shares, spec->share_count + 1, sizeof *spec->shares);
    spec->shares[spec->share_count++] = share;
}

void isolate_spec_free(struct isolate_spec *spec)
{
    for (size_t i = 0; i < spec->share_count; i++) {
        free(spec->shares[i].source);
        free(spec->shares[i].target);
        for (size_t k = 0; k < spec->shares[i].cover_count; k++)
            free(spec->shares[i].covers[k].path);
        free(spec->shares[i].covers);
    }
    free(spec->shares);
    free(spec->hostname);
    free(spec->home);
    free(spec->root_dir);
    strv_free(&spec->layers);
    *spec = (struct isolate_spec){ 0 };
}

int isolate_find(const char *name, const struct isolate_backend **ret, struct error *err)
{
    if (streq(name, "vm"))
        return error_refuse(err, "this kitbox has no vm back end; --isolation ns shares the host's kernel");
    if (!streq(name, "auto") && !streq(name, ns_backend.name))
        return error_set(err, -EINVAL, "--isolation is auto, vm or ns, not '%s'", name);
    *ret = &ns_backend;
    return 0;
}

void isolate_sweep(void)
{
    cgroup_sweep();
}
