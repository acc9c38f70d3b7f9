/* Has kitbox-checkpoint or kitbox-diff carry out one operation (tree/helper/operations.h) on a folder's checkpoints. */
#pragma once

#include "store/record.h"

struct checkpoint_call {
    json_t *request;          /* with the op and its own members. It is taken over */
    const char *folder;       /* on the host */
    const struct strv *paths; /* relative to that; may be null */
    const char *sandbox_id;   /* only for a private workspace */
    int view, layer, text;    /* these three count only above 0, and `view` only with `sandbox_id` */
    int store;                /* likewise: the folder's, if the caller has it open */
};

/* `ret` may be null. */
int checkpoint_call(const struct checkpoint_call *call, json_t **ret, struct error *err);

/* Its two halves. `channel` becomes readable when the helper is done. */
struct checkpoint_job {
    pid_t pid;
    int channel, result;
};

int checkpoint_job_start(const struct checkpoint_call *call, struct checkpoint_job *ret, struct error *err);
int checkpoint_job_finish(struct checkpoint_job *job, json_t **ret, struct error *err);
/* Kills the helper, if it has not been waited for. */
void checkpoint_job_end(struct checkpoint_job *job);

/* The start of the record of a checkpoint that is taken at `time_ms`. `sandbox` may be null. */
json_t *checkpoint_new_record(const char *kind, int64_t time_ms, const struct sandbox *sandbox);
/* Notes in `record` whether any sandbox but the one with the id `except`, which may be null, can be writing to `folder`. */
void checkpoint_note_settled(json_t *record, const char *folder, const char *except);
