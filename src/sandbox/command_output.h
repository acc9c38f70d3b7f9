/*
 * Writes a command's output to the caller's streams. A pipe or a file gets every byte, and a terminal what terminal/filter.h
 * passes. At the end the terminal is left fit for our own lines.
 */
#pragma once

#include "base/error.h"
#include "base/terminal_state.h"
#include "sandbox/streams.h"
#include "terminal/filter.h"

enum command_stream {
    COMMAND_OUTPUT,
    COMMAND_ERRORS,
};

struct command_output {
    struct output_stream {
        int fd;
        bool is_filtered;
        bool reaches_terminal;
        struct terminal_filter filter;
    } streams[2]; /* by enum command_stream */
    int terminal; /* the descriptor on which our own lines will follow the command's, or -1 */
    struct terminal_state state;
};

int command_output_open(struct command_output *output, const struct streams *streams, struct error *err);
/* Returns a negative errno. */
int command_output_write(struct command_output *output, enum command_stream which, struct slice bytes);
/* Call it when the terminal has its usual modes again, since it may print a line. */
void command_output_close(struct command_output *output);
