/* Getting the work out of a private clone (make.h), and not losing it. These start the sandbox to ask it. */
#pragma once

#include "base/buf.h"
#include "store/record.h"

/* Brings all that is committed, and names what it leaves. */
int clone_fetch(const struct sandbox *sandbox, struct error *err);
/* Refuses unless all the clone's work is on the host. Like the next, it does nothing without a clone. */
int clone_check_fetched(const struct sandbox *sandbox, struct error *err);
/* Refuses if some of that work lies in the sandbox's own root, as a linked worktree in /tmp does. */
int clone_check_root(const struct sandbox *sandbox, struct error *err);
/* For a workspace that is no clone: appends a line for each kind of work that its repositories have in the root. */
int clone_list_work_in_root(const struct sandbox *sandbox, const char *folder, struct buf *losses, struct error *err);
