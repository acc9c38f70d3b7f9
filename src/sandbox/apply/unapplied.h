/* Keeps the work in a private sandbox from being lost. Both do nothing for any other sandbox. */
#pragma once

#include "store/record.h"

/* Refuses unless all its work is on the host. It starts the sandbox only if a work tree lies in its root. */
int private_check_applied(const struct sandbox *sandbox, struct error *err);
/* Refuses if some of that work lies in the sandbox's own root, as a linked worktree in /tmp does. */
int private_check_root(const struct sandbox *sandbox, struct error *err);
