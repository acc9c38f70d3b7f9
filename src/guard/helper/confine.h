/*
 * The guard reads hostile names and files. It runs as the sandbox's user, in the sandbox's outer user namespace, and its
 * root is its own /proc/self/fd. So it can reach the shared folder and its store, and nothing else.
 */
#pragma once

#include "base/error.h"

/* Compiles the filter, while the sandbox is not yet waiting for us. */
int confine_prepare(struct error *err);
/* Changes the root, and keeps only the rights over files that the sandbox's root has too. */
int confine_files(struct error *err);
/* From then on it can make no socket or process, start no program, and signal nobody. */
int confine_calls(struct error *err);
