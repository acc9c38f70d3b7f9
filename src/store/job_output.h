/*
 * What a held job has printed: FRAME_STDOUT, FRAME_STDERR and FRAME_NOTICE (wire/job.h), in numbered files of the folder
 * of store/jobs.h. A new file pushes the oldest out.
 */
#pragma once

#include "wire/init.h"

enum {
    JOB_OUTPUT_FILE_BYTES = 2 << 20,
    JOB_OUTPUT_FILES = 4,
};

/* A place in one job's output. For the writer, that is the end. */
struct job_output {
    int dir; /* borrowed */
    uint32_t id;
    uint32_t number; /* of the file */
    size_t offset;
    int file;      /* -1 until it is needed */
    uint64_t lost; /* bytes that the writer could not store, and has not yet told of */
};

/* The beginning, for writing or for reading. */
struct job_output job_output_of(int dir, uint32_t id);
void job_output_close(struct job_output *output);
#define AUTO_JOB_OUTPUT CLEANUP(job_output_close)

/* A full disk does not stop a job. A notice takes the place of what was lost, once there is room for one. */
void job_output_write(struct job_output *writer, enum frame_type type, struct slice payload);
/* Appends some whole frames, with a notice where files have been pushed out. Returns 1, or 0 at the present end. */
int job_output_read(struct job_output *reader, struct buf *frames);
/* For a reader at that end: appends a notice if output was lost there, and there has been no room to say so. */
void job_output_tell_of_cut(const struct job_output *reader, struct buf *frames);
