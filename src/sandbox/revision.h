/*
 * What a sandbox's Kits say now. Their sources are read again, but nothing is built and no layer is fetched: a revised
 * plan runs on the root that the sandbox has.
 */
#pragma once

#include "image/image.h"
#include "store/record.h"

struct revision {
    json_t *plan;             /* null when there is nothing to revise */
    struct settings settings; /* the sandbox's, with the lock as it is now */
    bool changed;             /* a Kit or the lock file has */
    bool exposed;             /* a sandbox could have made that change */
    const json_t *unreadable; /* after a failure: the Kit in the sandbox's plan whose source caused it, or null */
};

void revision_free(struct revision *revision);
#define AUTO_REVISION CLEANUP(revision_free)

/*
 * `locked`, unless null, is a lock file that replaces the sandbox's. Of `pull`, only `policy`, `quiet` and `yes` count.
 * With PULL_ALWAYS the registries are asked; otherwise an unchanged sandbox causes no traffic.
 */
int revision_make(const struct sandbox *sandbox, const char *locked, const struct pull_options *pull,
                  struct revision *ret, struct error *err);

/* Whether its Kits would ask for anything else if `env` had been given at create. Returns 1 if so. */
int revision_depends_on(const struct sandbox *sandbox, const json_t *env, struct error *err);
/* Whether its Kits would be built as they were, with these {[KIT.]NAME: value} too, and would use each of them. */
bool revision_builds_alike(const struct sandbox *sandbox, const json_t *build_args);

/* Whether a plan's Kit is read from its author's files, and not from an image. */
bool revision_is_authored(const json_t *kit);

/* Reads a lock file into `ret`, in place of what that held. A pipe has no path to read it from again. */
int revision_read_lock(const char *path, struct followed_lock *ret, struct error *err);
