/* Git LFS keeps the content of large files beside a repository, in files that are named by their SHA-256. */
#pragma once

#include "store/record.h"

/* Copies to a new clone the objects that its history names. Returns 1 if the original has a store of them, else 0. */
int clone_lfs_provide(const char *original, const char *clone, struct error *err);

/* Appends the ids of the objects of `repository` (contents.h) that the host's repository `target` lacks. */
void clone_lfs_list_missing(const json_t *repository, const char *target, struct strv *ids);
/* Brings those, and returns how many. It brings all that it can before it fails. */
int clone_lfs_fetch(const struct sandbox *sandbox, const json_t *repository, const char *target, struct error *err);
