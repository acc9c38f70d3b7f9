#pragma once

#include "base/slice.h"

/* "SHA256:" and 43 characters, as `ssh-add -l` prints it for a key that is no certificate. */
char *ssh_fingerprint(struct slice key) __attribute__((returns_nonnull));
