/* What an apply will do in one of the host's repositories. Making a plan writes only to its stage. */
#pragma once

#include "sandbox/apply/stage.h"

struct tree_plan {
    const char *head;   /* that the work tree gets, or null if it keeps its own */
    struct buf entries; /* for its index, as merge_format_entries() gives them */
    bool head_waits;    /* for --include-held */
    bool was_left;      /* the user has switched away from the sandbox's branch, which gets its commits */
};

struct git_plan {
    const struct sandbox *sandbox;
    const struct private_views *views;
    const struct news *news;
    bool only_fetches; /* no branch, tag or work tree of the user's changes */
    bool includes_held;

    struct stage stage;
    json_t *updates;         /* {name: id} */
    json_t *ref_folders;     /* {name: true} for each folder in which the host has a ref, or will have */
    struct buf objects;      /* the ids of what the host needs besides, one on each line */
    struct tree_plan *trees; /* as many as `news` has */
    struct strv held;        /* the held files that the commits change. They are not printable yet */
    json_t *waiting; /* {branch: the last commit that is applied, or null} for those that wait because of these */

    struct strv lines;     /* that tell the user of all this. They are not printable yet */
    struct strv conflicts; /* likewise. With any, the plan must not be carried out */
};

void git_plan_free(struct git_plan *plan);
/* The first five members are set, and the rest is zero. `stage` is a path that does not exist. */
int git_plan_make(struct git_plan *plan, const char *stage, struct error *err);
bool git_plan_writes(const struct git_plan *plan);

/* For its parts. */

int plan_branch(struct git_plan *plan, const char *name, const char *id, struct error *err);
int plan_tree(struct git_plan *plan, const struct news_tree *tree, struct tree_plan *ret, struct error *err);

/* Appends the held files in which `to` differs both from `from`, which may be null, and from the host's work tree. */
int plan_find_held(const struct git_plan *plan, const char *work_tree, const char *from, const char *to,
                   struct strv *held, struct error *err);
/* Notes them, and returns whether their commits must wait. */
bool plan_holds_back(struct git_plan *plan, const struct strv *held);
/* Where `id` has left the user's branches. `ret` may stay null. */
int plan_find_fork_point(const struct git_plan *plan, const char *id, char **ret, struct error *err);
/* How far `from` can be fast-forwarded towards `to` without a held file. `ret` stays null if not at all. */
int plan_find_last_unheld(const struct git_plan *plan, const char *work_tree, const char *from, const char *to,
                          const struct strv *held, char **ret, struct error *err);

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
