/* The user's terminal, colours, locale and time zone, which hold in a sandbox as they do on the host. */
#pragma once

#include "base/json.h"

/*
 * Adds the host's variables for these to `env`, except where that has a value already, and returns what init needs to
 * make them work (wire/preferences.h). `is_host_workload` means that the image's time zone is only a copy of the host's.
 */
json_t *preferences_describe(json_t *env, bool has_terminal, bool is_host_workload);

/* The keys and line editing of the terminal on `input`, before it is made raw. Null if that is no terminal. */
json_t *preferences_describe_modes(int input);
