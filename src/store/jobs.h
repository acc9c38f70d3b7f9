/*
 * The jobs that a sandbox remembers: each `run`, and each detached `exec`. Their folder holds
 *
 *   ID.run, ID.exec  the record: a line of JSON from the start, {format, command, started, terminal, held, closing?}, and one
 *                    from the end, {exitCode, timedOut, finished}. `closing` is for sandbox/report/run_end.h
 *   ID.N.out         what a held job printed (store/job_output.h)
 *   ID.cut           there while the disk has had no room for the end of that
 *   ID.screen        the last screen of a held job that had a terminal
 *   live             the supervisor locks byte ID while that job runs, so nobody has to ask it
 */
#pragma once

#include "base/json.h"

enum {
    JOBS_KEPT = 16, /* of each sort: held runs, other runs, and detached commands */
};

/* For the supervisor, which alone writes records. A POSIX lock falls with any descriptor of its file, so it reads none. */
struct job_journal {
    int dir, live; /* -1 until the first job is stored */
    uint32_t last_id;
};

/* Finds the last id. It makes nothing. */
struct job_journal job_journal_open(int sandbox_dir);
/* Stores the start of a job, which is {id, kind, ...}, and drops the oldest of those that are not keys of `running`. */
int job_journal_begin(struct job_journal *journal, int sandbox_dir, const json_t *job, const json_t *running,
                      struct error *err);
int job_journal_end(const struct job_journal *journal, const json_t *job, int status, bool timed_out,
                    struct error *err);
/* From here on the job no longer shows as running. */
void job_journal_release(const struct job_journal *journal, uint32_t id);

/* For readers. Returns -ENOENT, with no message, for a sandbox that has stored none. */
int jobs_open(int sandbox_dir);
bool job_is_running(int dir, uint32_t id);
/* Appends {id, kind, command, started, terminal, held, closing?, exitCode?, timedOut?, finished?} for each, oldest first. */
int jobs_read(int dir, json_t *jobs, struct error *err);
/* Makes the record and the screen of a job last through a crash. */
void job_sync(int dir, uint32_t id);
char *job_screen_name(uint32_t id);

static inline uint32_t job_id(const json_t *job)
{
    return (uint32_t)json_get_int(job, "id");
}
