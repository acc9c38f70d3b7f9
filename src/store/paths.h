/* Where things lie below the data folder. docs/architecture.md lists them, with their formats. */
#pragma once

#include "store/record.h"

/* The folder of the root's changes, relative to the data folder. */
char *path_of_root(const struct sandbox *sandbox);
/* The real path at which the sandbox's private clone would be, whether or not it has one. */
char *path_of_clone(const struct sandbox *sandbox);
