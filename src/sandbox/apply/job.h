/* All that one apply will do. While it exists, the sandbox cannot be started, entered or removed. */
#pragma once

#include "sandbox/apply/plan.h"
#include "sandbox/kitbox.h"

struct job_folder {
    const struct private_view *view;
    struct strv paths;     /* that the user named in it */
    bool is_for_commits;   /* a second turn of the folder: for what it leaves out and commits change */
    json_t *files;         /* the result of private_files_apply(), or null if its files take no part */
    json_int_t checkpoint; /* from before anything was written, or 0 */
};

struct job {
    const struct sandbox *sandbox;
    const struct apply_request *request; /* null to fetch commits alone */
    struct private_views views;
    LIST_TYPE(struct job_folder) folders;
    int64_t time_ms; /* of the checkpoints */

    struct git_states states;
    news_list news;
    LIST_TYPE(struct git_plan) plans;
    json_t *settled; /* as in committed.h, or null */
    char *stages;    /* the folder that holds them */
};

#define JOB_INIT(its_sandbox, its_request)                                                                             \
    {                                                                                                                  \
        .sandbox = (its_sandbox), .request = (its_request), .views = PRIVATE_VIEWS_INIT                                \
    }
void job_free(struct job *job);
#define AUTO_JOB CLEANUP(job_free)

/* A dry run. */
int job_prepare(struct job *job, struct error *err);
bool job_writes(const struct job *job);
/* With `is_approved`, it fails if the sandbox's files are no longer those of the dry run. */
int job_carry_out(struct job *job, bool is_approved, struct error *err);
