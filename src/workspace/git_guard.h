/* Decides what of a sandbox's folders the host's git obeys, and how each such thing is protected. */
#pragma once

#include "guard/plan.h"
#include "workspace/repository.h"
#include "workspace/repository_search.h"

struct git_guard {
    const struct strv *folders; /* where the host's git is to be protected */
    bool has_fuse;
    struct guard_plan *plan;
    json_t *rules; /* workspace/rules.h */
    /* The same, for covers that leave the folders above them free to move. Here a later kind replaces an earlier one. */
    json_t *mounts;
};

/* With FUSE it fills the plan and says what to mount from the guard. Without, it makes the control files read-only. */
void git_guard_plan(struct git_guard *guard, const struct found_repositories *found);
/* Whoever shares their whole home `folder` has consented to changes of the start-up files there. */
bool git_guard_is_users_setting(const char *folder, const struct repository *repository, const char *path);
