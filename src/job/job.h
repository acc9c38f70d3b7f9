/* kitbox-job holds one job: wire/job.h. It passes the job's bytes on and stores them, and never looks at them. */
#pragma once

#include "base/json.h"
#include "job/screen_link.h"
#include "store/job_output.h"
#include "wire/job.h"

struct job {
    uint32_t id;
    int stream; /* -1 once the job has ended */
    int dir;
    bool has_terminal;
    struct job_output output;
    struct screen_link screen; /* if it has a terminal */

    struct buf incoming, outgoing; /* frames from init and to it */
    struct input_flow input;
    bool takes_input; /* until its end has been asked for */

    bool is_stopped;
    bool timed_out;
    bool is_reported; /* its closing lines are in its output */
    int status;       /* -1 until it has ended */
    bool is_over;     /* and its output is complete */
};

/* These queue something for init. */
void job_send_number(struct job *job, enum frame_type type, uint32_t number);
void job_end_input(struct job *job);
/* A line of kitbox's own, for the stored output and all viewers. */
void job_tell(struct job *job, const char *text);

/* Adds the lines with which a run ends, in place of its starter. */
void closing_report(struct job *job, const char *sandbox_id, const json_t *closing, bool is_stopping);
