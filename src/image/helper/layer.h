/* Brings one layer into the store: its blob is fetched, hashed, kept and unpacked in a single pass. */
#pragma once

#include <stdatomic.h>

#include "image/helper/registry.h"

/* Where blobs come from that the store lacks. With neither, pulling is off. */
struct blob_origin {
    const char *layout;
    struct registry *registry;
};

/*
 * Counts the bytes in `progress`. Returns -ESTALE when the store's own copy of the blob turned out to be
 * damaged, and has been dropped.
 */
int layer_fetch(const json_t *layer, const struct blob_origin *origin, const struct idmap *map,
                _Atomic uint64_t *progress, struct error *err);
