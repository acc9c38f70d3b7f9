/* Turns the rules for all of a sandbox's folders into the covers of one share. */
#pragma once

#include "base/error.h"
#include "linux/share.h"
#include "workspace/git_guard.h"

/* `share->guard.serves_all` is set if the guard has to serve all of it. This sets the rest of what it is to do. */
int share_covers_add(struct share *share, const struct git_guard *git, struct error *err);
