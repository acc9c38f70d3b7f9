/* CPU, memory and processes: what resources@1 asks for, and the user's options, which override it. */
#pragma once

#include "isolate/isolate.h"
#include "store/record.h"
#include "store/settings.h"

/* Stores --cpus and --memory, of which either may be null. */
int resources_choose(struct settings *settings, const char *cpus, const char *memory, struct error *err);
/* Stores --pids-limit, which may be null. */
int resources_choose_processes(struct settings *settings, const char *given, struct error *err);
void resources_limits(const struct sandbox *sandbox, struct isolate_limits *ret);

/* Refuses, or warns of, the limits that a start could not apply. Nothing of the sandbox need exist yet. */
int resources_try(const struct sandbox *sandbox, struct error *err);
