/* Keeps the work in a private sandbox from being lost. The checks do nothing for any other sandbox. */
#pragma once

#include "sandbox/private/views.h"

/* Refuses unless all its work is on the host. It starts the sandbox only if a work tree lies in its root. */
int private_check_applied(const struct sandbox *sandbox, struct error *err);
/* Refuses if some of that work lies in the sandbox's own root, as a linked worktree in /tmp does. */
int private_check_root(const struct sandbox *sandbox, struct error *err);

/* Adds {git folder: printable names} for the refs and commits that are not applied. `left_out` is as for news_find(). */
int private_list_commits(const struct sandbox *sandbox, const struct private_views *views, const struct strv *left_out,
                         json_t *ret, struct error *err);
