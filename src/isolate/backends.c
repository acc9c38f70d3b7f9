/* Apart from isolate.c, so that only the supervisor links the back ends and loads their libraries. */
#include "isolate/isolate.h"
#include "isolate/ns/ns.h"
#include "isolate/vm/vm.h"

const struct isolate_backend *isolate_backend_of(enum isolation isolation)
{
    return isolation == ISOLATION_VM ? &vm_backend : &ns_backend;
}
