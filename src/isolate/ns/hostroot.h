/* The root of the `host` workload: the host's programs, read-only, with a fresh /etc and home. */
#pragma once

#include "isolate/ns/overlay.h"
#include "wire/guest.h"

/* Makes the lowest layer, on a tmpfs at `name` in `dir`, and returns it. */
int hostroot_make_layer(int dir, const char *name, struct error *err);
/* Mounts the host's programs in `root`, below what the `layers` hold for /usr. */
int hostroot_mount(const struct overlay *layers, int root, struct error *err);
