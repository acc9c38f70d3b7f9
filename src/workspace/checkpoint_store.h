/*
 * Finds the store (tree/records.h) that holds a folder's checkpoints. It is named after the folder's path, so it serves
 * a folder that was deleted and made again. It also follows one that was moved.
 */
#pragma once

#include "base/json.h"

/* Returns the store. Without `make`, gives -ENOENT where there is none. */
int checkpoint_store_open(const char *folder, bool make, struct error *err);
/* The store with the base of this view, which may have gone with the folder to another path. */
int checkpoint_store_open_for_view(const char *folder, const char *view, struct error *err);
/* The name of a sandbox's view of a folder. */
char *checkpoint_view_name(const char *sandbox_id, const char *folder) __attribute__((returns_nonnull));

/* [{name, path}] for every store. `name` is relative to the data folder. `path` is "" if it is not known. */
json_t *checkpoint_stores_list(void);
int checkpoint_store_remove(const char *folder, struct error *err);

/* Whether the store has had no checkpoint for CHECKPOINT_MAX_DAYS, and holds no named one and no base. */
bool checkpoint_store_is_abandoned(const char *name);
/* Removes those stores, and what the others keep for private sandboxes that are gone. */
void checkpoint_stores_sweep(void);
