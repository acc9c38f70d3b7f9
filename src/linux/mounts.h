/* Mounting by descriptor, so that no path is looked up twice. All return a negative errno on failure. */
#pragma once

#include "base/defs.h"
#include "base/syscalls.h"

#define MOUNT_INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

/* These two return a mount that is not attached anywhere. `options` is keys and values, and ends with a null. */
int mount_new(const char *type, const char *const *options, unsigned attributes);
#define MOUNT_OPTIONS(...) ((const char *const[]){ __VA_ARGS__, NULL })
/* A copy of the mounts at and below `path`. With `userns` not negative, its owners are mapped through that. */
int mount_copy(int dir, const char *path, unsigned attributes, int userns);

/* Attaches `mount` on `name` in `dir`, which is made when missing, and must not be a link. */
int mount_attach(int mount, int dir, const char *name);
/* Takes the result of mount_new() or mount_copy(). An error is passed on. A mount is attached, and then closed. */
int mount_attach_new(int mount, int dir, const char *name);
/* The same on the folder `path`, which is resolved and made as make_dirs_in_root() does. */
int mount_attach_in_root(int mount, int root, const char *path);
