/* Gives a fork the files of its source. The source is stopped, and the caller holds the locks of both. */
#pragma once

#include "store/record.h"

/* Freezes what the source has written to its overlays, so that forks can share it. It shows the same afterwards. */
int fork_files_freeze(const struct sandbox *source, struct error *err);
/* Shares the frozen layers, and copies a VM's disks, the volumes and a clone. All is on the disk when it returns. */
int fork_files_give(const struct sandbox *source, const struct sandbox *fork, struct error *err);
