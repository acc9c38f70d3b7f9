/* Changes to a text file that leave the rest of it as it is. No I/O. */
#pragma once

#include "base/buf.h"

/* Puts `section`, which is whole lines, in place of the lines from `begin` to `end`, or else after the rest. */
void edit_section(struct slice old, const char *begin, const char *end, const char *section, struct buf *out);

/* Sets user.name and user.email in a git config file. */
void edit_git_user(struct slice old, const char *name, const char *email, struct buf *out);
