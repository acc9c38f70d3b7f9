/* A lock file: the digests, args and permissions of a composition, as text that diffs well. */
#pragma once

#include "base/json.h"
#include "base/slice.h"

char *lock_render(const json_t *plan);
int lock_parse(struct slice text, json_t **ret, struct error *err);

/* The lock's {ref, digest, args, surface} for the Kit with this reference, or else this digest, or null. */
const json_t *lock_find(const json_t *lock, const char *ref, const char *digest);

/* Refuses a plan with other Kits or digests than the lock's, or with a wider surface. */
int lock_check(const json_t *lock, const json_t *plan, struct error *err);
/* Only whether the lock has this one Kit at this digest. */
int lock_check_digest(const json_t *lock, const char *ref, const char *digest, struct error *err);
