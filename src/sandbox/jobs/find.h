/* A sandbox's jobs, as store/jobs.h and its supervisor know them. One that runs has no "exitCode". */
#pragma once

#include "store/record.h"

/* The folder of store/jobs.h, or a negative errno with no message. */
int jobs_folder(const struct sandbox *sandbox);
/* Those that are stored, oldest first. It never waits for the sandbox. */
int jobs_stored(const struct sandbox *sandbox, json_t **ret, struct error *err);
/* Also each plain `exec` that runs. Those that run gain what the supervisor knows. */
int jobs_all(const struct sandbox *sandbox, json_t **ret, struct error *err);

/* The one that is meant when the user names none: the latest run, or else the latest job. It may be null. */
json_t *jobs_latest(const json_t *jobs);
/* `id` may be null. */
int jobs_find(const struct sandbox *sandbox, const char *id, json_t **ret, struct error *err);
/* For `ls`: {id, state, exitCode?}, or null. */
json_t *jobs_summary(const struct sandbox *sandbox);

static inline bool job_is_run(const json_t *job)
{
    return streq(json_get_str(job, "kind"), "run");
}

static inline bool job_has_ended(const json_t *job)
{
    return json_object_get(job, "exitCode") != NULL;
}
