/*
 * The image store, below the data folder. docs/images.md describes its layout.
 *
 * Everything is made in a locked work folder and then renamed into place, so readers need no lock. Blobs and
 * references are never synced: whoever reads one verifies it, and takes a torn one for a missing one. An
 * unpacked layer cannot be verified cheaply, so it reaches the disk before it gets its name.
 */
#pragma once

#include "image/image.h"

#define IMAGES_FOLDER "images"
#define STORE_FOLDER IMAGES_FOLDER "/v1"
#define CHECKOUT_FOLDER STORE_FOLDER "/git"
/* Origins of references to what was built here: by the hash of its input, and by names not yet pushed. */
#define BUILT_ORIGIN "built kit"
#define TAGGED_ORIGIN "built name"
#define LAYER_FILES "fs"
#define LAYER_INVENTORY "inventory"

/*
 * Keeps prune away until store_release() or our exit: from before we rely on something in the store until a
 * sandbox or template names it.
 */
int store_hold(struct error *err);
void store_release(void);
/* For a holder that calls something which holds and releases the store itself: its own hold lasts in between. */
int store_take_hold(void);
void store_put_back_hold(int taken);
/* Waits until nobody holds the store, and keeps them out likewise. */
int store_hold_alone(struct error *err);

struct store_work {
    int parent;
    int dir; /* locked, and empty at first */
    char *name;
};

#define STORE_WORK_INIT ((struct store_work){ .parent = -1, .dir = -1 })

/* Waits for any other process that works under the same `name`. A null name is one that nobody shares. */
int store_work_begin(const char *name, struct store_work *work, struct error *err);
/* Removes the folder with whatever is still in it. */
void store_work_end(struct store_work *work);
#define AUTO_WORK CLEANUP(store_work_end)

/* Removes the work folders that killed processes left. */
void store_sweep(void);

/* Relative to the data folder. */
char *store_blob_path(const char *digest) __attribute__((returns_nonnull));
/* Returns a descriptor, or a negative errno and no message. The content is not verified. */
int store_open_blob(const char *digest);
bool store_has_blobs(const json_t *layers);
void store_drop_blob(const char *digest);
/* Appends a small blob, if the store holds it intact. */
bool store_read_document(const char *digest, struct buf *out);
/* The caller has verified these against `digest`. */
int store_put_document(const char *digest, struct slice bytes, struct error *err);
int store_commit_blob(const struct store_work *work, const char *file, const char *digest, struct error *err);

/* The digest that `version`, a tag or a digest, named at `origin` when it was last pulled; or null. */
char *store_get_reference(const char *origin, const char *version);
int store_put_reference(const char *origin, const char *version, const char *digest, struct error *err);
void store_drop_reference(const char *origin, const char *version);
/* The {origin, version, digest} in a file of references, whose `path` is relative to the data folder; or null. */
json_t *store_read_reference(const char *path);
/* {version: digest} of all references at `origin`. */
json_t *store_list_references(const char *origin);

/* Folders of unpacked layers, relative to the data folder. `identity` is any text that fixes the content. */
char *store_folder(const char *identity, const struct idmap *map) __attribute__((returns_nonnull));
char *store_layer_folder(const json_t *layer, const struct idmap *map) __attribute__((returns_nonnull));
bool store_has_folder(const char *folder);
/* Opens `name` in such a folder. Returns a descriptor, or a negative errno and no message. */
int store_open_in_folder(const char *folder, const char *name, int flags);

/*
 * Starts on the layer `folder`, with an empty LAYER_FILES in `ret_files` that the root of `map` can take
 * over. Returns -EEXIST and no message when another process has made the layer meanwhile.
 */
int store_layer_begin(const char *folder, const struct idmap *map, struct store_work *work, int *ret_files,
                      struct error *err);
/* Returns a descriptor for the new layer's LAYER_INVENTORY. */
int store_layer_create_inventory(const struct store_work *work, struct error *err);
int store_layer_commit(const struct store_work *work, const char *folder, struct error *err);
