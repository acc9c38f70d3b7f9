/*
 * Files that the sandbox's other users make in a workspace are handed to the host user (isolate/owners.h). A note in
 * the sandbox's folder says that this may be due, so that it still happens if the supervisor is killed.
 */
#pragma once

#include <time.h>

#include "isolate/isolate.h"

/* `dir` is the sandbox's folder. */
int handover_note(int dir, const struct isolate_spec *spec, time_t started, struct error *err);
/* For a sandbox that has stopped: does what a note asks for, if there is one, and removes it. Failures are printed. */
void handover_finish(int dir);
