/* The program that runs a recipe: buildah or `docker buildx`. */
#pragma once

#include "build/recipe.h"

enum builder {
    BUILDER_BUILDAH,
    BUILDER_BUILDX,
};

/* The first one present that can run `recipe`, or the one that KITBOX_BUILDER names. */
int builder_find(const struct recipe *recipe, enum builder *ret, struct error *err);

struct builder_job {
    const char *recipe, *context, *layout; /* absolute paths; the last is made */
    const char *platform;
    const json_t *args; /* {ARG: value} */
    json_int_t epoch;   /* the time of every new file */
    bool pull_always, pull_never, no_cache;
    bool compress;
    bool keep_steps; /* buildah keeps a layer for each instruction, as buildx always does */
    bool quiet;      /* its output is shown only if it fails */
};

int builder_run(enum builder builder, const struct builder_job *job, struct error *err);
