/* Lets the host's git fetch from a repository in the sandbox, whose own git is the server. */
#pragma once

#include "sandbox/clone/refs.h"

/* `git_dir` is a path in the sandbox, and `refspecs` has one on each line. */
int clone_transport_fetch(const struct sandbox *sandbox, const char *git_dir, const struct clone_target *target,
                          struct slice refspecs, struct error *err);
