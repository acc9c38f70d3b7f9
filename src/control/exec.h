/* Starts a command in a running sandbox: the request "exec" of wire/init.h. */
#pragma once

#include "store/record.h"

/* What is started. caps/launch.h fills one in. */
struct launch {
    const struct sandbox *sandbox;
    struct strv argv;
    struct strv wrapper; /* as in caps/setup.h; it is not part of `argv` yet */
    size_t wrapped;      /* how many words of `argv` are the wrapper's */
    json_t *env;
    json_t *declared;   /* for a hook, the variables that it may see */
    json_t *workspaces; /* each folder at which the sandbox sees one */
    const char *user;
    const char *cwd; /* null for the user's home, where a relative one starts too */
};

void launch_free(struct launch *launch);
#define AUTO_LAUNCH CLEANUP(launch_free)

struct exec_mode {
    bool input;  /* our standard input goes to the command */
    bool logged; /* for exec_open(): the stream carries its output alone, and it outlives the stream */
};

/* The request, with a copy of the variables. A caller may add a terminal and preferences to it. */
json_t *exec_request(const struct launch *launch, const struct exec_mode *mode);

/*
 * Adds the caller's umask to a request for what the user starts or copies in. As under sudo, another user than the
 * sandbox's own gets at least 022.
 */
void exec_add_umask(const struct launch *launch, json_t *request);

struct exec_start {
    int status; /* 0 once it runs; 126 or 127 for a program that could not start, with the reason in `err` */
    int pid;    /* in the sandbox */
    int server; /* the process of init that relays it */
};
/* Sends the request and the arguments on a new stream to init, and waits for the reply. */
int exec_send(int stream, const json_t *request, const struct strv *argv, struct exec_start *ret, struct error *err);

/* Starts a command through the supervisor's connection, and returns its stream. That it cannot start is an error. */
int exec_open(int control, const struct launch *launch, const struct exec_mode *mode, struct error *err);
/* Starts a command whose output the supervisor copies to the file `log`, and returns its pid in the sandbox. */
int exec_in_background(int control, const struct launch *launch, int log, struct error *err);
