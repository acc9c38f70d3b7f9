/* On `ns`, the supervisor passes each held rename on to a child, which it starts for the first (calls.h). */
#pragma once

#include <linux/seccomp.h>

#include "isolate/isolate.h"

/* Whether the sandbox has a private workspace or a forked root. In others, the filter holds no rename. */
bool ns_renames_are_held(const struct isolate_spec *spec);
/* Has the call answered if it is a rename, without waiting, and tells whether it was. */
bool ns_renames_take(int notifications, const struct seccomp_notif *held, pid_t init);
/* For when the sandbox's processes have ended. */
void ns_renames_stop(void);
