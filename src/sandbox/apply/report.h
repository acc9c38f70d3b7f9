/* Tells the user of a job. */
#pragma once

#include "sandbox/apply/job.h"

enum {
    REPORT_NAMES_SHOWN = 10,
};

/* Refuses if there are any, and names them. */
int report_conflicts(const struct job *job, struct error *err);
/* Printable lines on what will be written. */
char *report_plan(const struct job *job);
/* Notices on what stays in the sandbox, and on paths that were named in vain. */
void report_remains(const struct job *job);
/* A notice for each checkpoint that was taken. */
void report_checkpoints(const struct job *job);

/* "a, b and 7 more" */
char *report_names(const struct strv *names);
