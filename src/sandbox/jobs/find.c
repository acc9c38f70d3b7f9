#include "sandbox/jobs/find.h"

#include <sys/socket.h>

#include "base/fs.h"
#include "control/control.h"
#include "store/jobs.h"
#include "store/paths.h"

enum {
    SUPERVISOR_PATIENCE_S = 3,
};

int jobs_folder(const struct sandbox *sandbox)
{
    AUTO_FREE char *relative = path_of_sandbox_file(sandbox->id, JOBS_FOLDER), *path = path_in_data(relative);
    return open_dir_at(AT_FDCWD, path);
}

int jobs_stored(const struct sandbox *sandbox, json_t **ret, struct error *err)
{
    AUTO_JSON json_t *jobs = json_array();
    AUTO_CLOSE int dir = jobs_folder(sandbox);
    if (dir < 0 && dir != -ENOENT)
        return error_code(err, dir, "cannot read the jobs of sandbox '%s'", sandbox->name);
    int r = dir < 0 ? 0 : jobs_read(dir, jobs, err);
    if (r < 0)
        return error_wrap(err, r, "sandbox '%s'", sandbox->name);
    *ret = take_ptr(&jobs);
    return 0;
}

/* One that is stuck must not hide the others' jobs. */
static json_t *ask_supervisor(const struct sandbox *sandbox)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_CLOSE int control = control_connect(sandbox, &err);
    AUTO_JSON json_t *reply = NULL;
    setsockopt(control, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ SUPERVISOR_PATIENCE_S }, sizeof(struct timeval));
    int r = control < 0 ? control : control_ask(control, CONTROL_OP("jobs"), NULL, &reply, &err);
    if (r < 0 && r != -ESRCH && r != -EPIPE)
        notice("warning: some commands of sandbox '%s' may be missing: %s", sandbox->name, err.message);
    return json_incref(json_object_get(reply, "jobs"));
}

static void merge(json_t *jobs, json_t *running)
{
    size_t place = json_array_size(jobs);
    while (place > 0 && job_id(json_array_get(jobs, place - 1)) > job_id(running))
        place--;
    json_t *before = place > 0 ? json_array_get(jobs, place - 1) : NULL;
    if (before && job_id(before) == job_id(running))
        json_object_update_missing(before, running);
    else
        json_array_insert(jobs, place, running);
}

int jobs_all(const struct sandbox *sandbox, json_t **ret, struct error *err)
{
    AUTO_JSON json_t *running = ask_supervisor(sandbox);
    int r = jobs_stored(sandbox, ret, err);
    if (r < 0)
        return r;
    JSON_EACH(job, running)
        merge(*ret, job);
    return 0;
}

json_t *jobs_latest(const json_t *jobs)
{
    json_t *latest = NULL;
    JSON_EACH(job, jobs)
        if (job_is_run(job) || !job_is_run(latest))
            latest = job;
    return latest;
}

int jobs_find(const struct sandbox *sandbox, const char *id, json_t **ret, struct error *err)
{
    AUTO_JSON json_t *jobs = NULL;
    int r = jobs_all(sandbox, &jobs, err);
    if (r < 0)
        return r;
    json_t *found = id ? NULL : jobs_latest(jobs);
    uint64_t number = 0;
    if (id && slice_to_uint(slice_of(id), INT32_MAX, &number))
        JSON_EACH(job, jobs)
            if (job_id(job) == number)
                found = job;
    if (!found && id)
        return error_set(err, -ENOENT, "sandbox '%s' has no job '%s'; 'kitbox ps %s' lists its jobs", sandbox->name, id,
                         sandbox->name);
    if (!found)
        return error_set(err, -ENOENT, "sandbox '%s' has no job; 'kitbox run %s' starts one", sandbox->name,
                         sandbox->name);
    *ret = json_incref(found);
    return 0;
}

json_t *jobs_summary(const struct sandbox *sandbox)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_JSON json_t *jobs = NULL;
    if (jobs_stored(sandbox, &jobs, &err) < 0)
        error_print(&err);
    const json_t *shown = jobs_latest(jobs);
    if (!shown)
        return NULL;
    /* A short run that has ended does not hide an agent at work, but a detached server does not hide one that has failed. */
    JSON_EACH(job, jobs)
        if (!job_has_ended(job) && job_is_run(job) == job_is_run(shown))
            shown = job;
    const char *state = !job_has_ended(shown)                  ? "working"
                        : json_get_int(shown, "exitCode") == 0 ? "finished"
                                                               : "failed";
    return json_pack("{s:o, s:s, s:O*}", "id", json_sprintf("%u", job_id(shown)), "state", state, "exitCode",
                     json_object_get(shown, "exitCode"));
}
