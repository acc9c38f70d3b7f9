#pragma once

#include "isolate/vm/machine.h"

/* In a child with a mount namespace of its own: becomes QEMU. Returns on failure. */
int qemu_run(const struct machine *machine, struct error *err);
