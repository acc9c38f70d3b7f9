/* What a sandbox takes from the host by path, as mounts that are not attached yet. */
#pragma once

#include "isolate/isolate.h"

struct sources {
    int init;                       /* read-only, so that /proc/1/exe is no way to change the program */
    int shares[ISOLATE_MAX_SHARES]; /* -1 for SHARE_MEMORY */
    size_t share_count;
};

/* Needs the right to mount: root calls it before the clone, and an ordinary user after. */
int sources_open(const struct isolate_spec *spec, struct sources *sources, struct error *err);
/* Builds in the shares' covers. For the clone, in the data folder, while it still has the host user's ids. */
int sources_cover(const struct isolate_spec *spec, struct sources *sources, struct error *err);
void sources_close(struct sources *sources);

/* Opens a share's folder, refusing links: a sandbox that can write to a folder above could have planted one. */
int sources_open_folder(const struct share *share, struct error *err);
/* The mount of one share. */
int sources_open_share(const struct idmap *map, const struct share *share, struct error *err);
