/* Copies bytes both ways between two stream sockets without blocking, and passes on each side's end of input. */
#pragma once

#include "wire/init.h"

struct pump {
    int fd[2];
    struct pump_flow { /* what was read from the descriptor of the same index */
        char bytes[FRAME_CHUNK];
        size_t start, end;
        bool ended;
    } from[2];
};

/* Moves what can be moved now. False once nothing more ever can. */
bool pump_move(struct pump *pump);
/* What to wait for on one side before the next move. */
bool pump_wants_input(const struct pump *pump, int side);
bool pump_has_output(const struct pump *pump, int side);

/* For a process whose one job this is: copies between a stream and a socket until both directions have ended. */
void pump_run(int stream, int sock);
