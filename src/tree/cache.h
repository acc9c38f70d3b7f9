/*
 * The last scan of a folder whose contents were stored, by which the next one need read only what has changed. It is in
 * this machine's byte order, and one that cannot be read is simply not used.
 */
#pragma once

#include "tree/node.h"

/*
 * Returns an empty top if there is none. `boot` tells one boot of the host from another: objects are not synced, so after
 * a new boot those that the cache names are checked.
 */
struct node *cache_load(int store, const char *file, int objects, const char *boot) __attribute__((returns_nonnull));
int cache_save(int store, const char *file, const struct node *top, const struct hash *name, const char *boot);
/* The tree whose objects it relies on. */
bool cache_read_name(int store, const char *file, struct hash *ret);
