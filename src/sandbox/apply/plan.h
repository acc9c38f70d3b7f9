/* What an apply will do in one of the host's repositories. Making a plan writes only to its stage. */
#pragma once

#include "sandbox/apply/stage.h"

struct tree_plan {
    const char *head;   /* that the work tree gets, or null if it keeps its own */
    struct buf entries; /* for its index, as merge_format_entries() gives them */
};

struct git_plan {
    const struct sandbox *sandbox;
    const struct private_views *views;
    const struct news *news;
    bool only_fetches; /* no branch, tag or work tree of the user's changes */

    struct stage stage;
    json_t *updates;         /* {name: id} */
    json_t *ref_folders;     /* {name: true} for each folder in which the host has a ref, or will have */
    struct buf objects;      /* the ids of what the host needs besides, one on each line */
    struct tree_plan *trees; /* as many as `news` has */

    struct strv lines;     /* that tell the user of all this. They are not printable yet */
    struct strv conflicts; /* likewise. With any, the plan must not be carried out */
};

void git_plan_free(struct git_plan *plan);
/* The first four members are set, and the rest is zero. `stage` is a path that does not exist. */
int git_plan_make(struct git_plan *plan, const char *stage, struct error *err);
bool git_plan_writes(const struct git_plan *plan);

/* For its parts. */

int plan_branch(struct git_plan *plan, const char *name, const char *id, struct error *err);
int plan_tree(struct git_plan *plan, const struct news_tree *tree, struct tree_plan *ret, struct error *err);

void plan_say(struct git_plan *plan, const char *format, ...) PRINTF_LIKE(2);
/* Where the ref will be once the plan is carried out, or null. */
const char *plan_ref(const struct git_plan *plan, const char *name);
/* Whether the host can get a new ref of this name, and no name of the user's becomes ambiguous by it. */
bool plan_name_is_free(const struct git_plan *plan, const char *name);
void plan_update(struct git_plan *plan, const char *name, const char *id);
/* Keeps the sandbox's ref under a name that git does not act on. `why` may be null. */
int plan_aside(struct git_plan *plan, const char *name, const char *id, const char *why, struct error *err);
/* That name, unless it is taken. */
char *plan_aside_name(const struct sandbox *sandbox, const char *name);
/* As the user would type it. */
const char *plan_short_name(const char *name);
