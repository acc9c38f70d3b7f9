/*
 * Those who watch a job.
 *
 * A viewer that is in step gets the job's own bytes. With a terminal only the leader can be, which is the last to have
 * come, typed or changed its size: the job has its size, and its terminal answers the job's questions. The others are
 * painted from the screen.
 *
 * The job runs as fast as the fastest viewer in step reads. One that stalls falls out of step, and catches up later, from
 * the screen or else from the stored output.
 */
#pragma once

#include <poll.h>

#include "job/job.h"

enum {
    MAX_VIEWERS = SCREEN_VIEWS,
};

/* Takes ownership of `socket`. `starter` is as in wire/job.h, or null. */
void viewers_add(struct job *job, int socket, uint32_t size, const json_t *starter);
size_t viewers_count(void);
/*
 * Whether the starter is to make the closing lines, which gives its user the terminal back sooner. A terminal that is open
 * proves nothing, since its window may be forgotten or its connection dead.
 */
bool viewers_leave_closing_to_starter(void);

/* Passes a frame of output on, before it is stored and reaches the screen. */
void viewers_show(struct job *job, enum frame_type type, struct slice payload);
void viewers_tell_of_stop(const struct job *job);
/* Whether no more output should be read for now. */
bool viewers_hold_back(void);

/* Does what needs no event. Returns when to call it again at the latest (base/clock.h). */
int64_t viewers_tend(struct job *job);
/* Fills `watch` with viewers_count() entries, and handles their events. */
void viewers_watch(struct pollfd *watch);
void viewers_serve(struct job *job, const struct pollfd *watch, size_t count);
