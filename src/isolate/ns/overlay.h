#pragma once

#include "isolate/isolate.h"

struct overlay {
    int lower[ISOLATE_MAX_LAYERS + ISOLATE_MAX_FROZEN + 2]; /* lowest first; owned */
    size_t count;
    bool keeps_top; /* the top folder starts with the owner and mode that it has in the highest layer */
};

void overlay_close(struct overlay *overlay);

/*
 * Mounts the layers on the folder `name` in `dir`, and returns the new root. With `changes` not negative,
 * writes go to folders made in there; otherwise the mount is read-only. Changes the working folder.
 */
int overlay_mount(const struct overlay *overlay, int changes, bool disposable, int dir, const char *name);
