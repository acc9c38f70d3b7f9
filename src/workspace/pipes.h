#pragma once

#include "isolate/isolate.h"
#include "store/record.h"

/*
 * Nothing in the kernel keeps a named pipe from being written or drained, not even a read-only mount. So this hides those
 * in the shared folders that cannot be the sandbox's own. A VM needs none of it: there, such a file is the guest's pipe.
 */
int pipes_hide(const struct sandbox *sandbox, struct isolate_spec *spec, struct error *err);
