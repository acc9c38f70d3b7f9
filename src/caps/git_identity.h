/* git-identity@1 and --git-identity: the name and email under which git commits in a sandbox. */
#pragma once

#include "caps/option.h"
#include "store/record.h"

extern const struct option git_identity_options[];

/* Whether it has both a name and an email that are not blank. */
bool git_identity_is_complete(const struct git_identity *identity);
bool git_identity_is_given(const struct sandbox *sandbox);
