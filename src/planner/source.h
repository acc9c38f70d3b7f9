/* What a reference leads to: a built-in Kit, a folder or file, a git repository, or an image. */
#pragma once

#include "planner/build.h"

enum source_use {
    SOURCE_TO_RUN,    /* for a new sandbox: its content is built, and a path must be spelt as one */
    SOURCE_TO_REVISE, /* for a sandbox that exists: as strict, but nothing is built (planner_recall) */
    SOURCE_TO_PLAN,   /* declarations only, with a set merged and the digest that it would run with */
    SOURCE_TO_READ,   /* declarations only, as written. Any path that exists is taken as one */
    SOURCE_TO_CHECK,  /* the same, and build args are not expanded */
};

/* Whether its spelling alone makes a reference a path. */
bool source_is_path(const char *ref);

/*
 * `pin`, unless null, is the digest to fetch from a registry whatever its tag now names. After a failure,
 * `ret` still holds the problems of an invalid descriptor, and is to be freed.
 */
int source_load(const char *ref, enum source_use use, const char *pin, const struct pull_options *pull,
                struct member *ret, struct error *err);

/* Builds a folder, file or git reference, with or without a recipe, into `ret->built`. */
int source_publish(const char *ref, const struct pull_options *pull, const struct publishing *publishing,
                   struct member *ret, struct error *err);
