#pragma once

#include "isolate/isolate.h"
#include "isolate/vm/kernel.h"

/* Returns a file in memory with what wire/guest.h describes. */
int initramfs_make(const struct isolate_spec *spec, const struct kernel *kernel, struct error *err);
