/* `run` on a sandbox that exists. An option that shaped the sandbox may be repeated, in any spelling, but not changed. */
#pragma once

#include "sandbox/request/request.h"

/* `given` are the settings that the request would make a new sandbox with, and have its variables. */
int reuse_check(const struct sandbox_request *request, const struct settings *given, const struct sandbox *existing,
                struct error *err);
/* Copies into a reused sandbox's `settings` the limits that `given` asks for. */
void reuse_keep_limits(const struct settings *given, struct settings *settings);
