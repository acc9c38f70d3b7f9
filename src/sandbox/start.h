/* Starts a sandbox's supervisor, which boots it, and passes on to the user what that says meanwhile. */
#pragma once

#include "store/record.h"

/*
 * Returns a connection to the new supervisor. The record is stored, and the caller holds the lock on `dir`, its folder.
 * A boot that has not finished by the deadline (base/clock.h) is stopped.
 */
int start_sandbox(const struct sandbox *sandbox, int dir, int64_t deadline_ms, struct error *err);
