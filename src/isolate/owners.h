#pragma once

#include <time.h>

#include "isolate/isolate.h"

/*
 * An id map is one to one, so only the sandbox's own user can be the host user. What its root makes in a
 * share gets an id from the sandbox's range, which the host user could not change or remove. This hands such
 * files over.
 */
int owners_settle(const struct isolate_spec *spec, time_t started, struct error *err);
/* The same for a child process, which this moves into another user namespace for good. */
int owners_settle_here(const struct isolate_spec *spec, time_t started, struct error *err);
/* Whether such files can arise at all. */
bool owners_may_differ(const struct isolate_spec *spec);
