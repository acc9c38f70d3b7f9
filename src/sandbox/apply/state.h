/*
 * The repositories of a sandbox's private workspaces at one time. Paths are absolute and clean, and any bytes. Ids and
 * the names of refs are well-formed.
 *
 *   trees   {work tree: its git folder}
 *   dirs    {git folder: {head?, common?, back?, refs: {name: id}, commits: {id: kind}, shallow: {id: true},
 *                         opaque?, opaqueState?}}, as scan.h explains them
 */
#pragma once

#include "sandbox/private/views.h"

struct git_states {
    json_t *now;
    json_t *start; /* when the copy was made */
    json_t *base;  /* at the last apply, or else at the start */
    json_t *scans; /* for each view, the records behind `now` */
};

void git_states_free(struct git_states *states);
#define AUTO_GIT_STATES CLEANUP(git_states_free)

/* The zeroed `ret` is to be freed after a failure too. */
int git_states_load(const struct sandbox *sandbox, const struct private_views *views, struct git_states *ret,
                    struct error *err);
/* Makes `now` the base of the next apply. */
int git_states_mark_applied(const struct sandbox *sandbox, const struct private_views *views,
                            const struct git_states *states, struct error *err);
/*
 * Has that note `value` for the ref `name` of `git_dir`, or for its "HEAD", in place of what it has now. So the next apply
 * finds it changed again. Null stands for no such ref.
 */
void git_states_withhold(struct git_states *states, const struct private_views *views, const char *git_dir,
                         const char *name, const char *value);
/* As git_states_mark_applied(), for views that have just been given the host's refs. */
int git_states_mark_present(const struct sandbox *sandbox, const struct private_views *views, struct error *err);

json_t *git_state_new(void);
/* Adds the records of a scan of `view`, except what lies in another of `views` inside it. */
void git_state_add(json_t *state, const struct private_views *views, const struct private_view *view,
                   struct slice records);

static inline const json_t *git_state_dir(const json_t *state, const char *git_dir)
{
    return git_dir ? json_object_get(json_object_get(state, "dirs"), git_dir) : NULL;
}

/* The innermost one that holds the host's `path`, or null. */
const struct private_view *git_view_of(const struct private_views *views, const char *path);
/* The part of `path` below the view's folder. */
const char *git_path_in_view(const struct private_view *view, const char *path);
/* Opens the host's `path` as the sandbox has it, or had it at the start. Both refuse every link. */
int git_open_in_view(const struct private_views *views, const char *path, int flags);
int git_open_at_start(const struct sandbox *sandbox, const struct private_views *views, const char *path, int flags);
