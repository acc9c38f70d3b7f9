/* Between a running command's descriptors and the frames on its stream. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "init/user.h"

struct relay {
    int stream;
    pid_t pid;     /* our child, and the leader of its process group */
    int input;     /* -1 where there is none */
    int output[2]; /* standard output and error; a terminal has only the first */
    const struct account *user;
    bool terminal;
    bool logged; /* the command outlives the stream, to which its output goes as it is */
    bool is_job;
    bool spares_servers; /* from a hang-up: those processes that have none of `pipes` as a stream */
    ino_t pipes[3];      /* the command's streams, without a terminal */
    int64_t timeout_ms;  /* 0 for none */

    int signals;
    struct buf pending;  /* input that the command has not taken yet */
    struct buf outgoing; /* what the host has not taken yet. No more output is read meanwhile */
    size_t forwarded;    /* bytes of output */
    int64_t deadline_ms; /* of the timeout, and then of its grace */
    bool owes_done;
    bool timed_out;
    bool is_hurried; /* the user has sent a signal since the command ended */
    bool ended;
    int status;
};

void relay_run(struct relay *relay);
/* For a guest, whose kernel the host cannot ask: from now on a command says if a process was killed for memory meanwhile. */
void relay_report_memory_kills(void);
