/* Apart from isolate.c, so that only the supervisor links the back ends and loads their libraries. */
#include "isolate/isolate.h"
#include "isolate/ns/ns.h"
#include "isolate/vm/vm.h"

int isolate_find(const char *name, const struct isolate_backend **ret, struct error *err)
{
    *ret = streq(name, "vm") ? &vm_backend : streq(name, "ns") ? &ns_backend : NULL;
    return *ret ? 0 : error_set(err, -EINVAL, "the sandbox's isolation is '%s', not vm or ns", name);
}
