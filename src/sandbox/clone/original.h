/* Finds the repository that a sandbox cloned, which the user may have moved since. */
#pragma once

#include "store/record.h"

/* The folder itself, wherever it is found, or else the path that it had. */
char *clone_guess_original(const struct sandbox *sandbox);
/* The folder to fetch into. It may be another copy of the project, which takes asking the sandbox. */
int clone_find_original(const struct sandbox *sandbox, char **ret, struct error *err);
