/* CPU, memory and processes: what resources@1 asks for, and the user's options, which override it. */
#pragma once

#include "caps/option.h"
#include "isolate/isolate.h"
#include "store/record.h"
#include "store/settings.h"

enum {
    RESOURCES_MIN_MEMORY = 6 << 20, /* below this, not even a shell starts */
};

extern const struct option resources_options[];

/* A number of cores as a limit that the kernel takes. 0 stays 0, which is no limit. */
uint64_t resources_millicpus(double cpus);
void resources_limits(const struct sandbox *sandbox, struct isolate_limits *ret);

/* Refuses, or warns of, the limits that a start could not apply. Nothing of the sandbox need exist yet. */
int resources_try(const struct sandbox *sandbox, struct error *err);
