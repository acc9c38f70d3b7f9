#pragma once

#include "base/error.h"

/* Mounts /proc, /sys and /dev in `root`, while the host's own are still in sight. */
int kernelfs_mount(int root, struct error *err);
/* In the new root, once the sysctls are set: hides or freezes the parts of /proc that could be abused. */
int kernelfs_protect(struct error *err);
