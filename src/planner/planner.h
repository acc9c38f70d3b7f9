/* From references to a plan: reads descriptors and image configs, but no layers, and changes no sandbox. */
#pragma once

#include "image/image.h"
#include "store/settings.h"

struct plan_request {
    const char *workload;
    const char *template; /* the image that gives the workload's root filesystem instead, or null */
    struct strv kits;
    struct strv kit_args; /* [KIT.]NAME=VALUE */
    const json_t *env;    /* the user's overrides, {NAME: value}; may be null */
    const char *locked;   /* the path of a lock file, or null. `settings` may hold its content */
    struct pull_options pull;

    /*
     * The sandbox that the plan is for. With a null `id` it is for none: every known type is accepted, and a
     * folder stands for its declarations, whatever its recipe.
     */
    const char *name;
    const char *id;

    const char *workspace;           /* the first workspace's host path, or null */
    const struct settings *settings; /* null without an `id` */
    const json_t *unmet_skills;      /* {name: reason}, known only once the layers are unpacked; may be null */
};

/*
 * The plan's env has IS_SANDBOX, SANDBOX_ID, SANDBOX_NAME and, with a workspace, WORKSPACE_DIR: the absolute
 * WORKDIR of an sbx@1 workload, and otherwise the workspace's host path.
 */
int planner_make(const struct plan_request *request, json_t **ret_plan, struct error *err);

int planner_read_lock(const char *path, json_t **ret, struct error *err);
/* Refuses a plan with a network rule that cannot be enforced. */
int planner_check_rules(const json_t *plan, struct error *err);

/* Why this sandbox cannot be given a Kit's `request`, or null. */
char *planner_refusal(const struct plan_request *plan, const json_t *request);
