/*
 * Runs the sandbox's own programs on its clone. The sandbox is entered as `kitbox exec --rescue` enters it: a stopped one
 * is started, nothing is asked, and Kits that cannot be followed do not keep the user from their work.
 */
#pragma once

#include "base/buf.h"
#include "store/record.h"

struct clone_command {
    struct sandbox sandbox; /* its record as it is now, since entering may change that */
    int control;
    int stream;
    struct buf frames;         /* what has arrived of the next frame */
    struct buf output, errors; /* the caller may consume these */
    bool wants_input;          /* the command has taken all that was sent */
    bool has_ended;
    int status;
};

#define CLONE_COMMAND_INIT ((struct clone_command){ .control = -1, .stream = -1 })
/* This also ends a command that still runs. */
void clone_command_free(struct clone_command *command);
#define AUTO_CLONE_COMMAND CLEANUP(clone_command_free)

struct clone_request {
    const struct strv *argv;
    const char *folder; /* null for the one in which the sandbox's commands usually start */
    bool has_input;
    int64_t deadline_ms; /* for starting the sandbox and the command, as monotonic_ms(); 0 for none */
};

/* Returns -ETIMEDOUT at the deadline. */
int clone_command_start(const struct sandbox *sandbox, const struct clone_request *request,
                        struct clone_command *command, struct error *err);
/* Waits until something arrives, and takes it in. Returns -ETIMEDOUT at the deadline, which may be 0 for none. */
int clone_command_receive(struct clone_command *command, int64_t deadline_ms, struct error *err);
/* Only while `wants_input`, and at most FRAME_CHUNK bytes. No bytes mean the end of the input. */
void clone_command_send(struct clone_command *command, struct slice bytes);

/* The words that run a shell script. Those that are added after them become its arguments. */
void clone_script_words(const char *script, struct strv *argv);
/* Runs a script at the top of the clone, and treats its end as clone_conclude() does. `output` may be null. */
int clone_run_script(const struct sandbox *sandbox, const char *script, int timeout_s, struct buf *output,
                     struct error *err);
int clone_run_script_in(const struct sandbox *sandbox, const char *folder, const char *script, int timeout_s,
                        struct buf *output, struct error *err);
