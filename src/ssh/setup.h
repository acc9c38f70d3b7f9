/* `kitbox setup ssh`: keeps the block of ssh/block.h in ~/.ssh/config. */
#pragma once

#include "base/error.h"

/* Both return 1 if they changed the file, and 0 if there was no need. `suffix` is "kitbox" or "sbx". */
int ssh_setup_add(const char *suffix, struct error *err);
int ssh_setup_remove(const char *suffix, struct error *err);

char *ssh_setup_path(void) __attribute__((returns_nonnull));

/* For the ProxyCommand: takes over one of the NAME=VALUE words that the block gives it. */
int ssh_setup_adopt_variable(const char *word, struct error *err);
