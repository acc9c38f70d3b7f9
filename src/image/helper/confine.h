#pragma once

#include "base/idmap.h"

/*
 * Makes this single-threaded process the root of a user namespace with `map`, whose whole world is the folder
 * `root`. It can then make files and threads, but no socket, process, signal, mount or executable memory.
 */
int confine_to_layer(int root, const struct idmap *map, struct error *err);
