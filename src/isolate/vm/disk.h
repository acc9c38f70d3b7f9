#pragma once

#include "isolate/vm/host.h"

#define ROOT_DISK_FILE "root.ext4" /* in the folder of the root's changes */

/* Opens and locks the sparse ext4 disk at `path` in `data`, which is made when missing, and checked. */
int disk_open(const struct vm_host *host, int data, const char *path, bool disposable, struct error *err);
