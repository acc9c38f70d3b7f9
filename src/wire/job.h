/*
 * A job that is held has a process of its own on the host, kitbox-job, which has its stream to init. So it needs no command
 * to stay alive. Any number of viewers come and go.
 *
 * The supervisor and the holder exchange messages (base/message.h) on HELPER_CHANNEL_FD:
 *
 *   start   {id, sandbox, hold}: takes the stream, the folder of store/jobs.h, and what the request "job" of wire/control.h
 *           brought after its stream. There is no reply
 *   attach  {size}: takes a viewer's socket. There is no reply
 *   ended   {status, timedOut, settles}, from the holder. With `settles`, the files of other users are handed over first.
 *           Answered with {stopping}: whether the sandbox is, which leaves no time for the closing lines
 *   done    from the holder: the output is complete. Answered with {}. It stays until its viewers have taken theirs
 *
 * `hold` is {terminal, size, input, starter?: {tied, tiedToInput, exact}, closing?: {began, checkpoints, quiet}}. A size is
 * as in FRAME_RESIZE. The starter is the first viewer, and its socket follows the stream. If a `tied` one goes without
 * FRAME_DETACH, the job is hung up; `tiedToInput` holds only until the end of its input. An `exact` one is waited for,
 * however long it stalls.
 *
 * A viewer and the holder exchange the frames that a command and init do (wire/init.h), and three more:
 *
 *   FRAME_NOTICE    to the viewer: a line of kitbox's own
 *   FRAME_DETACH    from the viewer: it is leaving, and the job is to go on
 *   FRAME_REPORTED  to the viewer, before FRAME_EXIT: it has had the closing lines, and so need not make them
 */
#pragma once

#include "wire/init.h"

#define JOB_HOLDER "kitbox-job"
#define JOB_CUT_NOTICE                                                                                                 \
    "the command has left processes that still hold its output, and what they print from now on is dropped. To keep "  \
    "it, wait for them or send it to a file"

enum {
    JOB_STATUS_HUNG_UP = 129, /* the command that a job was tied to has gone */
    JOB_STATUS_KILLED = 137,  /* its sandbox stopped, and it had not ended */
    JOB_STATUS_LOST = 255,    /* the host or the supervisor crashed */
};
