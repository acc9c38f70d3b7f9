#pragma once

#include "base/error.h"

/*
 * Mounts /proc, /sys and /dev in `root`. Call it before leaving the old root: the devices are taken from there, and in
 * a user namespace the kernel mounts a new /proc or /sys only while a whole one is visible.
 */
int kernelfs_mount(int root, struct error *err);
/* In the new root, once the sysctls are set: hides or freezes the parts of /proc that could be abused. */
int kernelfs_protect(struct error *err);
