#pragma once

#include "isolate/ns/sources.h"

/*
 * In new user and mount namespaces, with the data folder as the working folder: becomes the namespace's root,
 * builds the sandbox's filesystem, and makes it "/". Nothing else of the host stays mounted.
 */
int rootfs_enter(const struct isolate_spec *spec, const struct sources *sources, struct error *err);
/* The first half of that: becomes root, and returns the stacked layers, with no share in them. */
int rootfs_mount(const struct isolate_spec *spec, struct error *err);
