/* Starting other programs. A child gets the descriptors named here and no others, and default signals. */
#pragma once

#include "base/buf.h"
#include "base/clock.h"
#include "base/env.h"
#include "base/error.h"

enum {
    HELPER_CHANNEL_FD = 3,
};

struct spawn {
    const char *const *argv; /* argv[0] is looked up in the PATH of base/env.h */
    const char *const *env;  /* null gives env_all() */
    const int *fds;          /* the child's descriptors 0, 1, 2, ...; -1 gives /dev/null */
    size_t fd_count;         /* at least 3 */
    bool new_session;
};

int spawn_process(const struct spawn *spawn, pid_t *ret_pid, struct error *err);
/* The exit status, or 128 plus the signal. */
int spawn_wait(pid_t pid);

/* Both ends block, and close on exec. */
int make_pipe(int *ret_read, int *ret_write, struct error *err);
int make_socket_pair(int *ret_ours, int *ret_theirs, struct error *err);
/* A descriptor from which a child can read `bytes`, or a negative errno. */
int make_input_file(struct slice bytes);
/* Returns -ETIMEDOUT once the deadline (base/clock.h) has passed, even if there is something to read. */
int wait_until_readable(int fd, int64_t deadline_ms);

/*
 * Starts one of kitbox's own programs with a message socket as HELPER_CHANNEL_FD, and returns our end.
 * `stderr_fd` may be -1.
 */
int spawn_helper(const char *name, int stderr_fd, bool new_session, pid_t *ret_pid, struct error *err);

struct capture {
    struct slice input;
    struct buf *output;
    struct buf *errors; /* null lets the child write to our standard error */
    size_t limit;       /* bytes, for each of the two */
    int timeout_ms;     /* 0 for none */
};

/* Runs a program to its end and returns its exit status. Past a limit, it is killed. */
int spawn_capture(const char *const *argv, const struct capture *capture, struct error *err);

/* Runs `work` in a forked child and brings back its result and error. For single-threaded callers. */
int run_forked(int (*work)(void *context, struct error *err), void *context, struct error *err);
