/*
 * Linux's capabilities. They are called rights here, because a capability is what a Kit asks for. A set has a bit for
 * each. The functions return -1 and set errno on failure.
 */
#pragma once

#include <linux/capability.h>

#include "base/defs.h"

/*
 * Enough to install packages. Not CAP_SETFCAP, which could leave a file capability in a workspace, and not
 * CAP_SYS_PTRACE, which would reach into init. CAP_NET_RAW reaches nothing more, but without it ping cannot start.
 */
#define RIGHTS_OF_WORKLOAD                                                                                             \
    (1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_FSETID | 1U << CAP_KILL |                 \
     1U << CAP_SETGID | 1U << CAP_SETUID | 1U << CAP_SETPCAP | 1U << CAP_NET_BIND_SERVICE | 1U << CAP_NET_RAW |        \
     1U << CAP_SYS_CHROOT | 1U << CAP_AUDIT_WRITE)

/* Shrinks the bounding set, so that no program that is run from now on can gain any others. */
int rights_bound(uint32_t kept);
/* Leaves this process only these. */
int rights_keep(uint32_t kept);
/* The same, and makes them ambient, so that the next program keeps them even if its user is not root. */
int rights_pass_on(uint32_t kept);
