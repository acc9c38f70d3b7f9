/* Puts a share in its place in a sandbox's root: on the host for `ns`, and in the guest for `vm`. */
#pragma once

#include "isolate/isolate.h"

/* `mount` is -1 for SHARE_MEMORY. Of `spec`, the map and the home are used. */
int attach_share(int root, int mount, const struct isolate_spec *spec, const struct isolate_share *share,
                 struct error *err);
