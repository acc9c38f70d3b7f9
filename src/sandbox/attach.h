/* The way into a sandbox that exists: it first follows what its Kits, its lock file and the approvals say now. */
#pragma once

#include "image/image.h"
#include "store/record.h"
#include "store/settings.h"

struct attach_mode {
    bool yes;     /* approves what is shown */
    bool rescue;  /* go on, with fewer grants, where the Kits cannot be followed. It never asks */
    bool reminds; /* say again that the root is older than the Kits */
    enum pull_policy pull;
    const char *locked;           /* a lock file to follow from now on, or null */
    const struct settings *given; /* what a run asks for, of which the limits are kept; may be null */
    int64_t deadline_ms;          /* as for manage_attach() */
};

/* As manage_attach(). */
int attach_sandbox(struct sandbox *sandbox, const struct attach_mode *mode, struct error *err);

/* Withholds the grants of each running sandbox that has a Kit whose approval is gone. */
int attach_enforce_approvals(struct error *err);
