/* git-identity@1 and --git-identity: the name and email under which git commits in a sandbox. */
#pragma once

#include "store/record.h"

/* Stores the value of --git-identity: "NAME <EMAIL>" or "off". */
int git_identity_choose(const char *option, struct settings *settings, struct error *err);
bool git_identity_is_given(const struct sandbox *sandbox);
