/* git-identity@1. The setting "gitIdentity" is {name, email} once it is chosen, and false where the user withholds it. */
#pragma once

#include "sandbox/record.h"

/* Stores the value of --git-identity: "NAME <EMAIL>" or "off". */
int git_identity_choose(const char *option, json_t *settings, struct error *err);
char *git_identity_refusal(const json_t *settings);
/* If the plan is granted an identity, fixes the host's present one in the settings, unless they have one. */
int git_identity_pin(struct sandbox *sandbox, struct error *err);
/* Appends the change to the user's git config to `files` (init/protocol.h). */
int git_identity_files(const struct sandbox *sandbox, json_t *files, struct error *err);
