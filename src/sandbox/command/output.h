/*
 * Writes a command's output to the caller's streams. A pipe or a file gets every byte, and a terminal what terminal/filter.h
 * passes. At the end the terminal is left fit for our own lines.
 *
 * A reader that stalls must not keep us from signals. The descriptors are shared with other programs, and so cannot be made
 * non-blocking. A timer cuts a write short instead, and the rest waits here.
 */
#pragma once

#include <time.h>

#include "base/error.h"
#include "base/strv.h"
#include "base/terminal_state.h"
#include "sandbox/streams.h"
#include "terminal/filter.h"
#include "wire/init.h"

enum command_stream {
    COMMAND_OUTPUT,
    COMMAND_ERRORS,
};

struct command_output {
    struct output_stream {
        int fd;
        bool is_terminal;
        bool is_pipe;
        bool is_filtered;
        bool reaches_terminal;
        bool is_gone; /* its reader has left, or its terminal has hung up */
        struct terminal_filter filter;
    } streams[2]; /* by enum command_stream */
    int terminal; /* the descriptor on which our own lines will follow the command's, or -1 */
    struct terminal_state state;
    struct terminal_filter unfiltered; /* only follows what a terminal gets with the filter off */

    struct buf waiting;  /* frames */
    size_t written;      /* of the first one's payload */
    bool defers_notices; /* until the end, since they would spoil a screen */
    struct strv notices;
    bool is_hurried; /* what a stalled reader has not taken by the end is dropped */
    bool is_paused;
    bool has_timer;
    timer_t timer;
};

int command_output_open(struct command_output *output, const struct streams *streams, struct error *err);
/* For old output, whose questions a terminal must not answer to the user's shell. */
void command_output_replay(struct command_output *output);

/* Takes a FRAME_STDOUT, FRAME_STDERR or FRAME_NOTICE, and writes what can be written now. */
int command_output_add(struct command_output *output, enum frame_type type, struct slice bytes, struct error *err);
/* Whether the terminal has had only whole characters and sequences, and nothing waits for it. */
bool command_output_is_between(const struct command_output *output);
/* At such a time, puts sequences of our own in line for standard output. They are not filtered. */
void command_output_interject(struct command_output *output, struct slice sequences);
/* The descriptor for which bytes wait, or -1. */
int command_output_blocker(const struct command_output *output);
/* Writes more of them. Returns how many. */
ssize_t command_output_continue(struct command_output *output, struct error *err);

/* Around a time in which the user's shell has the terminal. */
void command_output_pause(struct command_output *output);
void command_output_resume(struct command_output *output);
/* Call it when the terminal has its usual modes again, since it may print lines. */
void command_output_close(struct command_output *output);
