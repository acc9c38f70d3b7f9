/* Sets of capabilities, with a bit for each. These return -1 and set errno on failure. */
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

/* No program that is run from now on has any others. */
int rights_bound(uint32_t kept);
/* This process has only these. */
int rights_keep(uint32_t kept);
/* The same, and so has the next program, whoever runs it. */
int rights_pass_on(uint32_t kept);
