#pragma once

#include "isolate/vm/machine.h"

/*
 * As the first process of a VM's new namespaces: builds its network, sends the listeners on `control`, starts the file
 * servers and QEMU, and becomes the keeper (wire/keeper.h). Returns only on failure.
 */
int launcher_run(struct machine *machine, int control, struct error *err);
