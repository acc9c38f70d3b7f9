/* CPU and memory: what resources@1 asks for, and the settings "millicpus" and "memory" (bytes), which override it. */
#pragma once

#include "isolate/isolate.h"
#include "store/record.h"
#include "store/settings.h"

/* Why a resources@1 request cannot be met, or null. */
char *resources_refusal(const json_t *config);
/* Stores --cpus and --memory, of which either may be null. */
int resources_choose(struct settings *settings, const char *cpus, const char *memory, struct error *err);
/* Stores --pids-limit, which may be null, as the setting "processes". */
int resources_choose_processes(struct settings *settings, const char *given, struct error *err);
void resources_limits(const struct sandbox *sandbox, struct isolate_limits *ret);

/* For the supervisor: keeps what the back end could not apply. */
int resources_note(const struct sandbox *sandbox, int dir, const struct strv *shortfalls, struct error *err);
/* {cpus?, memory?, shortfalls: []}, as of the last start. Null for a sandbox without limits. */
json_t *resources_describe(const struct sandbox *sandbox);
/* Tells the user of each shortfall. */
void resources_warn(const struct sandbox *sandbox);

/* Refuses, or warns of, the limits that a start could not apply. Nothing of the sandbox need exist yet. */
int resources_try(const struct sandbox *sandbox, struct error *err);
