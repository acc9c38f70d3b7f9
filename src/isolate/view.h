/*
 * The overlay through which a sandbox sees a private workspace. From the top, its layers are the sandbox's writes, those
 * that forks have frozen, the frozen copy of the folder (isolate/stack.h) and, if that is not whole, the folder itself
 * (isolate/live_layer.h).
 */
#pragma once

#include "base/idmap.h"
#include "base/strv.h"

struct view_request {
    const struct idmap *map;
    const char *owner;  /* as in isolate/stack.h */
    const char *folder; /* on the host */
    struct strv parts;  /* a mount is made of each of these paths in the view; "." is its top */
};

/*
 * Fills `mounts` with one for each part, attached nowhere. The view lasts as long as one of them is in use, and the
 * caller sees to it that it is mounted only once at a time. The caller is single-threaded.
 */
int view_mount(const struct view_request *request, int *mounts, struct error *err);
