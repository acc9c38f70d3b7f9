/* What is new in a sandbox's repositories since the last apply, and which of the host's each belongs to. */
#pragma once

#include "sandbox/apply/run.h"
#include "sandbox/apply/state.h"

/* A work tree that has the repository on both sides, or will have. A head is an id or a branch's full name. */
struct news_tree {
    char *path;
    char *dot_git;
    const char *its_git_dir;       /* in the sandbox */
    const char *head, *base_head;  /* the sandbox's; either may be null */
    const char *start_head;        /* that both had when the copy was made, or null */
    char *host_head, *host_folder; /* the host's head and git folder, if it has the repository */
};

struct news {
    const char *git_dir;               /* in the sandbox */
    char *label;                       /* for the user */
    const json_t *now, *base, *start;  /* as in state.h; the last two may be null */
    json_t *refs;                      /* {name: id} that the sandbox has made or moved, and the host has not so */
    json_t *commits;                   /* {id: kind}, which may be on no branch */
    const char *problem;               /* why its refs cannot be told, or null */
    LIST_TYPE(struct news_tree) trees; /* none if it has no work tree */

    char *host_git_dir;
    bool host_has_it;
    bool host_is_bare;   /* kitbox makes it, only to keep the history of a submodule without a work tree */
    json_t *host_refs;   /* {name: id} */
    json_t *checked_out; /* {name: true} for the branches that some work tree of the host is on */
};

typedef LIST_TYPE(struct news) news_list;
void news_list_free(news_list *list);
#define AUTO_NEWS CLEANUP(news_list_free)

/*
 * Lists the repositories that have changed, outer ones first, except new ones in the folders `left_out`. The result points
 * into `states`. The host's git runs only if there are any.
 */
int news_find(const struct sandbox *sandbox, const struct private_views *views, const struct git_states *states,
              const struct strv *left_out, news_list *ret, struct error *err);

static inline struct git_place news_host(const struct news *news)
{
    return (struct git_place){ .git_dir = news->host_git_dir };
}

static inline struct git_place news_tree_host(const struct news_tree *tree)
{
    return (struct git_place){ .git_dir = tree->dot_git, .work_tree = tree->path };
}

static inline const char *news_ref_in(const json_t *dir, const char *name)
{
    return json_get_str(json_object_get(dir, "refs"), name);
}

/* What the host's HEAD is at there, or null. */
static inline const char *news_host_commit(const struct news *news, const struct news_tree *tree)
{
    const char *head = tree->host_head;
    return head && after_prefix(head, "refs/") ? json_get_str(news->host_refs, head) : head;
}
