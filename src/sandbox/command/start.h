/* Starts a command of the user's in a sandbox, and follows it to its end unless it is detached. */
#pragma once

#include "caps/launch.h"
#include "sandbox/command/relay.h"

struct command_options {
    const char *kind; /* "run" or "exec"; null for a command that is no job */
    bool input, terminal, detached;
    bool spares_servers; /* as in struct exec_request */
    int64_t timeout_ms;
    struct detach_keys keys;
    const int *session_lock; /* stays open as long as the job runs; may be null */
    const json_t *closing;   /* for sandbox/report/run_end.h; may be null */
};

struct command_result {
    struct command_end end;
    uint32_t job; /* 0 if it is none */
};

/* Either text may be null. */
int command_options_read(const char *timeout, const char *detach_keys, struct command_options *options,
                         struct error *err);

/* Runs it through the supervisor's connection `control`, and returns the status for the caller to exit with. */
int command_execute(int control, const struct launch *launch, const struct command_options *options,
                    const struct streams *streams, struct command_result *ret, struct error *err);

/* Takes what init has said of the command's start. SIGKILL reaches all of its processes. */
int command_signal(int control, pid_t pid, pid_t server, int number, struct error *err);

/* Says that a job has timed out, or how to get back to it. */
void command_tell_of_end(const struct sandbox *sandbox, const struct command_result *result);
/* Waits for what the supervisor does after a command, and for its warnings. */
void command_settle(int control, int status, bool timed_out);
