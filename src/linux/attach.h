/* Puts a share in its place in a sandbox's root: on the host for `ns`, and in the guest for `vm`. */
#pragma once

#include "base/idmap.h"
#include "linux/share.h"

/* `mount` is -1 for SHARE_MEMORY. Folders that are made from `home` down belong to the sandbox's user. */
int attach_share(int root, int mount, const struct idmap *map, const char *home, const struct share *share,
                 struct error *err);
