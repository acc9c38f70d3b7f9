#pragma once

#include "base/idmap.h"

enum confinement {
    MAY_READ, /* its open descriptors, and change no file */
    MAY_WRITE,
};

/*
 * Makes this single-threaded process the root of a user namespace with `map`, whose whole world is the folder
 * `root`. It can then make threads, but no socket, process, signal, mount or executable memory.
 */
int confine_to_layer(int root, const struct idmap *map, enum confinement confinement, struct error *err);
