/* A folder's Kit on its way through src/build. */
#pragma once

#include "compose/member.h"
#include "image/image.h"

/* What `kit build` adds to a build on demand. */
struct publishing {
    struct strv platforms;
    bool no_cache;
};

/* Expands the Kit's build-phase args, with the values in `pull` that are meant for it. */
int planner_apply_build_args(struct member *member, const struct pull_options *pull, struct error *err);

/*
 * Both take an authored Kit whose descriptor is `file`, and set `digest` to that of its source. The first runs no
 * builder and fetches no layer: it merges a set's declarations, and leaves any other Kit's as they are.
 */
int planner_declare(const char *file, const struct pull_options *pull, struct member *member, struct error *err);
/* Sets `built`. Unless `publishing` is given, the member then stands for the published Kit. */
int planner_build(const char *file, const struct pull_options *pull, const struct publishing *publishing,
                  struct member *member, struct error *err);
/*
 * As the first, and `image` and `layers` become the content that a build would give, without the descriptor's own layer.
 * `layers` is a JSON null where only a builder could tell. `built` is set, but names nothing.
 */
int planner_recall(const char *file, const struct pull_options *pull, struct member *member, struct error *err);
