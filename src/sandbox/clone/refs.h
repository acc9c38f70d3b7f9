/* Where the refs of one repository in a clone (contents.h) go on the host, and bringing them there. */
#pragma once

#include "store/record.h"

struct clone_target {
    char *path;
    bool is_spare; /* the host has no such repository, so kitbox makes a bare one. It may not exist yet */
};

static inline void clone_target_free(struct clone_target *target)
{
    free(target->path);
}
#define AUTO_CLONE_TARGET CLEANUP(clone_target_free)

/* The host's repositories, as {label: path}, for the next function. */
json_t *clone_list_targets(const char *original);
int clone_find_target(const struct sandbox *sandbox, const json_t *targets, const json_t *repository,
                      struct clone_target *ret, struct error *err);

/* Whether the target has all of the repository's commits and tags. */
bool clone_refs_are_fetched(const struct sandbox *sandbox, const json_t *repository, const struct clone_target *target);
/* Says what it brings. No commit that the target has becomes unreachable. */
int clone_refs_fetch(const struct sandbox *sandbox, const json_t *repository, const struct clone_target *target,
                     struct error *err);

/* `before`, the sandbox's name and a slash. */
char *clone_ref_prefix(const char *before, const struct sandbox *sandbox);
/* The name that the sandbox's ref `name` gets in the target. */
char *clone_ref_destination(const struct sandbox *sandbox, const struct clone_target *target, const char *name);
/* Whether a folder on the way to `name` is a key of `refs`. Refs are like files: "a" and "a/b" cannot both exist. */
bool clone_lies_below_any(const char *name, const json_t *refs);
/* Makes each folder on the way to `name` a key of `folders`. */
void clone_add_ref_folders(const char *name, json_t *folders);
