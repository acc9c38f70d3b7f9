/*
 * Stands in for a command that runs in a sandbox: between the caller's streams and signals, and the frames of init
 * (wire/init.h) or of a job's holder (wire/job.h). Only bytes cross: no descriptor of the host ever enters the sandbox.
 */
#pragma once

#include "sandbox/command/output.h"
#include "terminal/detach_keys.h"

struct sandbox;

struct relay_mode {
    bool terminal; /* the command has one */
    bool input;    /* it gets ours */
    bool outlives_terminal;
    bool is_visitor;               /* we have not started it, so SIGTERM ends only us */
    struct detach_keys *keys;      /* for a job that is held; otherwise null */
    int64_t deadline_ms;           /* when its timeout comes, or 0 */
    const struct sandbox *sandbox; /* whose blocked requests a terminal is told of */
};

struct command_end {
    enum {
        COMMAND_EXITED,
        COMMAND_DETACHED, /* by the keys */
        COMMAND_LEFT,     /* by a signal, or because the terminal has gone */
    } how;
    bool timed_out;
    bool is_reported; /* its holder has given us the closing lines of a run */
};

/* Returns the status for the caller to exit with. It closes `output`. */
int relay_follow(int stream, const struct relay_mode *mode, const struct streams *streams,
                 struct command_output *output, struct command_end *ret, struct error *err);
