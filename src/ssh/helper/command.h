/* The process that does a session's work in the sandbox: a command, a shell or SFTP. It is a child of ours. */
#pragma once

#include <sys/ioctl.h>

#include "base/strv.h"
#include "ssh/helper/login.h"

enum {
    STATUS_SSH_FAILED = 255, /* as ssh reports its own failures */
};

/* What the client has asked for. */
struct wishes {
    bool is_sftp;
    char *command;  /* null for a shell */
    char *terminal; /* its type, or null for none */
    struct winsize size;
    struct strv variables; /* NAME=VALUE */
    struct strv notices;   /* for the session's errors */
};

void wishes_free(struct wishes *wishes);
/* Adds a variable if it is one of those that `exec` takes from its own environment, and tells whether it was. */
bool wishes_add_variable(struct wishes *wishes, const char *name, const char *value);

struct command {
    pid_t pid;
    int input, output, errors; /* our ends, which do not block. With a terminal `errors` is -1 */
};

/*
 * libssh does not pass on the modes that come with a request for a terminal. ssh's own terminal is ours too, though, so
 * this reads them there. Call it before leaving that terminal's session.
 */
void command_note_terminal_modes(void);

int command_start(const struct login *login, const struct wishes *wishes, struct command *ret, struct error *err);
