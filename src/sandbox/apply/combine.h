/* Makes the commits that join a branch of the sandbox's with the host's, on a stage. */
#pragma once

#include "sandbox/apply/stage.h"

struct combination {
    const char *ours, *theirs;
    char *result; /* null if there are conflicts, or if it cannot be done this way */
    struct strv conflicts;
};

void combination_free(struct combination *combination);

/* A merge commit, by the user. */
int combine_by_merge(const struct stage *stage, const struct news *news, const char *message,
                     struct combination *combination, struct error *err);
/* Repeats the commits after `base` on top of ours, with their authors, dates and messages. None may be a merge. */
int combine_by_replay(const struct stage *stage, const char *base, struct combination *combination, struct error *err);
