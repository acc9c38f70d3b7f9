/*
 * Makes repositories harmless that no guard has covered: those that appear while a sandbox runs, and those of the user's
 * on a host without FUSE. A file that could make git run something gets GIT_DISARMED_SUFFIX added to its name, and its
 * harmless form, if it has one, takes its place. Nothing is deleted.
 */
#pragma once

#include "workspace/repository_search.h"

struct disarm {
    const struct strv *folders; /* that the sandbox can write to */
    const json_t *aliases;      /* {folder: the path that it had at the start}, for those that were moved */
    /*
     * What the user had at the start, which is left alone: {digest: true}. And what a guard has covered since then:
     * {digest of a path: [how many levels above it the guard's folder is, that folder's identity]}.
     */
    json_t *trusted, *guarded;
    json_t *destinations; /* {digest of a config's path: its git/destinations.h at the start, as a config in base64} */
    int64_t began_ms;     /* a file that has not changed since then is the user's */
    bool only_learns;     /* it fills `trusted` and `destinations`, and changes no file */
    bool spares_new;      /* a command may be at work in a repository that has appeared, so that is only listed */

    struct strv done, spared, failed; /* printable lines */
    bool is_in_users;                 /* the repository at hand was there at the start */
    bool was_refused;                 /* something failed for want of a permission */
};

void disarm_note_guarded(struct disarm *disarm, const char *path, const char *anchor);
void disarm_all(struct disarm *disarm, const struct found_repositories *found);
/* Once no sandbox can arm a submodule again, the host's git may look into it (git/index.h). */
void disarm_lift_fences(const struct found_repositories *found);
