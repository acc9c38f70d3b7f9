/*
 * git-identity@1 and --git-identity. The setting "gitIdentity" is {name, email} once it is known, and false where the
 * user withholds it. "gitIdentityChosen" says that the user gave it, so that it needs no Kit to ask.
 */
#pragma once

#include "store/record.h"

/* Stores the value of --git-identity: "NAME <EMAIL>" or "off". */
int git_identity_choose(const char *option, struct settings *settings, struct error *err);
bool git_identity_is_given(const struct sandbox *sandbox);
char *git_identity_refusal(const struct settings *settings);
/* If the plan is granted an identity, fixes the host's present one in the settings, unless they have one. */
int git_identity_pin(struct sandbox *sandbox, struct error *err);
/* Appends the change to the user's git config to `files` (wire/init.h). */
int git_identity_files(const struct sandbox *sandbox, json_t *files, struct error *err);
