/*
 * Starting a sandbox. The command that asks for the start also leads it through its steps, so that their
 * output and errors reach the user, and the supervisor never waits for anything inside.
 */
#pragma once

#include "store/record.h"

/* Returns a connection to the new supervisor. The caller holds the lock on `dir`, the sandbox's folder. */
int boot_sandbox(const struct sandbox *sandbox, int dir, struct error *err);
