/* The jobs that run in the sandbox: the requests "job", "jobs", "attach" and "wait" of wire/control.h. */
#pragma once

#include "supervisor/supervisor.h"

struct job;

/*
 * `user_changes` is handover_walk_user_changes() from before the command started. `ret_tied` gets a job that is not held,
 * which lasts until jobs_end() is called for it.
 */
int jobs_begin(struct supervisor *supervisor, const json_t *request, struct message_fds *fds, uint64_t user_changes,
               json_t *result, struct job **ret_tied, struct error *err);
void jobs_end(struct job *job, int status, bool timed_out);

json_t *jobs_list(void);
int jobs_attach(const json_t *request, struct message_fds *fds, struct error *err);
/* The reply goes to `connection` when the job has ended, unless that is cancelled first. */
int jobs_await(const json_t *request, int connection, struct error *err);
void jobs_cancel_waits(int connection);

/* Once the sandbox's processes are gone: stores how each job ended. */
void jobs_close(void);
