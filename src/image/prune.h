/* Removing from the store what nothing needs. Call these under store_hold_alone(). */
#pragma once

#include "image/image.h"

/* `keep` is a set, as the keys of an object. This adds the documents and blobs of an image, as far as they exist. */
void prune_keep_image(json_t *keep, const char *digest);
/* Adds the Kits that `kit build` has named and that no registry has yet, for all their platforms. */
void prune_keep_unpushed(json_t *keep);
/* Adds the blobs and folders of a plan's `kits`. */
int prune_keep_kits(json_t *keep, const json_t *kits, const struct idmap *map, struct error *err);

/* Appends the blobs, references and layers that `keep` does not need, relative to the data folder. */
int prune_find(const json_t *keep, struct strv *unused, struct error *err);
int prune_remove(const struct strv *unused, struct error *err);
