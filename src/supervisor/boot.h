/* The steps that take a sandbox from a running init to one that is ready for commands. */
#pragma once

#include "caps/type.h"

struct boot_plan {
    bool is_fresh;           /* the root still needs its one-time steps */
    const char *first_phase; /* the install phase is opened only for hooks that can use it */
};

/* Before the back end starts. What an interrupted install has left of the root is removed. */
int boot_choose(const struct sandbox *sandbox, struct boot_plan *ret, struct error *err);
/* Waits for init and for hooks, so it is for the boot process (supervisor/boot_process.h). */
int boot_run(const struct sandbox *sandbox, const struct boot_plan *plan, int dir, int control, struct error *err);
