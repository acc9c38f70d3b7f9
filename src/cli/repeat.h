/* `run` on a sandbox that exists. An option that shaped the sandbox may be repeated, in any spelling, but not changed. */
#pragma once

#include "cli/command.h"
#include "store/record.h"

/* `draft` is the sandbox that this command line would make, with its environment read. */
int repeat_check(const struct args *args, const struct sandbox *draft, const struct sandbox *existing,
                 struct error *err);
